// Element types, and conversions that round once, to nearest even. They have no branches, so that
// loops over them vectorise.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/portable.h"
#include "gridwarp/view.h"

namespace gridwarp {

enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

// For the types of visit_common_type().
template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>           ? DType::float32
                                  : std::is_same_v<T, double>        ? DType::float64
                                  : std::is_same_v<T, Float16>       ? DType::float16
                                  : std::is_same_v<T, BFloat16>      ? DType::bfloat16
                                  : std::is_same_v<T, std::uint8_t>  ? DType::uint8
                                  : std::is_same_v<T, std::uint16_t> ? DType::uint16
                                                                     : DType::int16;

constexpr bool is_floating(DType dtype) { return dtype <= DType::float64; }

// Whether its values are too long for float32 arithmetic.
constexpr bool is_wide_integer(DType dtype) {
  return dtype >= DType::int32 && dtype <= DType::uint64;
}

// The types that grid_sample interpolates, and that the quickest kernels read.
constexpr bool is_common_type(DType dtype) {
  return is_floating(dtype) || dtype == DType::uint8 || dtype == DType::int16 ||
         dtype == DType::uint16;
}

// Calls visit(T{}) with the C++ type of a floating `dtype`.
template <class Visit>
void visit_floating(DType dtype, const Visit& visit) {
  if (dtype == DType::float32) return visit(float{});
  if (dtype == DType::float64) return visit(double{});
  if (dtype == DType::float16) return visit(Float16{});
  return visit(BFloat16{});
}

template <class Visit>
void visit_common_type(DType dtype, const Visit& visit) {
  if (dtype == DType::uint8) return visit(std::uint8_t{});
  if (dtype == DType::int16) return visit(std::int16_t{});
  if (dtype == DType::uint16) return visit(std::uint16_t{});
  return visit_floating(dtype, visit);
}

// For the types that arithmetic in Real reads and writes. A bool is read as its byte.
template <class Real, class Visit>
void visit_number(DType dtype, const Visit& visit) {
  if (dtype == DType::int8) return visit(std::int8_t{});
  if constexpr (std::is_same_v<Real, double>) {
    if (dtype == DType::int32) return visit(std::int32_t{});
    if (dtype == DType::uint32) return visit(std::uint32_t{});
    if (dtype == DType::int64) return visit(std::int64_t{});
    if (dtype == DType::uint64) return visit(std::uint64_t{});
  }
  return visit_common_type(dtype == DType::boolean ? DType::uint8 : dtype, visit);
}

template <class Visit>
void visit_any(DType dtype, const Visit& visit) {
  if (dtype == DType::boolean) return visit(bool{});
  return visit_number<double>(dtype, visit);
}

// Calls visit(T{}) with an unsigned integer type of that many bytes, for code that only moves bits.
template <class Visit>
void visit_word(int bytes, const Visit& visit) {
  if (bytes == 4) return visit(std::uint32_t{});
  if (bytes == 8) return visit(std::uint64_t{});
  if (bytes == 2) return visit(std::uint16_t{});
  return visit(std::uint8_t{});
}

// Adding this to a value below a third of it leaves the nearest integer in the low bits.
template <class Real>
inline constexpr Real kRoundingBias = std::is_same_v<Real, float> ? 0x1.8p23 : 0x1.8p52;

namespace detail {

inline constexpr std::uint32_t kFloatSign = 0x80000000;
inline constexpr std::uint32_t kFloatInfinity = 0x7F800000;
inline constexpr std::uint32_t kHalfExponentShift = (127 - 15) << 23;

GRIDWARP_PORTABLE inline float widen_half(Float16 value) {
  const auto bits = static_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFF;
  const std::uint32_t normal =
      (magnitude << 13) + (magnitude >= 0x7C00 ? 2 * kHalfExponentShift : kHalfExponentShift);
  const float subnormal = static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F;
  const std::uint32_t result = magnitude < 0x400 ? std::bit_cast<std::uint32_t>(subnormal) : normal;
  return std::bit_cast<float>(result | ((bits << 16) & kFloatSign));
}

GRIDWARP_PORTABLE inline std::uint32_t shift_right_rounding(std::uint32_t bits, int count) {
  return (bits + ((1U << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

GRIDWARP_PORTABLE inline Float16 narrow_to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & ~kFloatSign;
  // Floats just above 0.5 are spaced as subnormal halves are, so the addition does the rounding.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::fabs(value) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  std::uint32_t result = shift_right_rounding(magnitude - kHalfExponentShift, 13);
  result = result < 0x7C00 ? result : 0x7C00;
  result = magnitude < std::bit_cast<std::uint32_t>(0x1p-14F) ? subnormal : result;
  result = magnitude > kFloatInfinity ? 0x7E00 : result;
  return static_cast<Float16>(result | ((bits & kFloatSign) >> 16));
}

GRIDWARP_PORTABLE inline BFloat16 narrow_to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & ~kFloatSign) > kFloatInfinity;
  return static_cast<BFloat16>(is_nan ? 0x7FC0 : shift_right_rounding(bits, 16));
}

// Rounds to odd, after which a second rounding to fewer bits gives what one rounding would have.
GRIDWARP_PORTABLE inline float to_sticky_float(double value) {
  const auto nearest = static_cast<float>(value);
  auto bits = std::bit_cast<std::uint32_t>(nearest);
  bits -= std::fabs(static_cast<double>(nearest)) > std::fabs(value) ? 1 : 0;
  bits |= static_cast<double>(nearest) != value ? 1 : 0;
  return std::bit_cast<float>(bits);
}
GRIDWARP_PORTABLE inline float to_sticky_float(float value) { return value; }

template <class Integer, class Real>
GRIDWARP_PORTABLE Integer saturate(Real value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr auto lowest = static_cast<Real>(Limits::lowest());
  constexpr auto highest = static_cast<Real>(Limits::max());
  value = std::isnan(value) ? Real{0} : value;
  if constexpr (sizeof(Integer) <= 2) {
    value = value < lowest ? lowest : value;
    value = value > highest ? highest : value;
    const Real rounded = (value + kRoundingBias<Real>)-kRoundingBias<Real>;
    return static_cast<Integer>(static_cast<std::int32_t>(rounded));
  } else {
    if (value >= highest) return Limits::max();
    return value <= lowest ? Limits::lowest() : static_cast<Integer>(std::nearbyint(value));
  }
}

}  // namespace detail

template <class Real, class T>
GRIDWARP_PORTABLE Real widen(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return detail::widen_half(value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
  } else {
    return static_cast<Real>(value);
  }
}

// Integers saturate, and NaN becomes 0.
template <class T, class Real>
GRIDWARP_PORTABLE T narrow(Real value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return detail::narrow_to_half(detail::to_sticky_float(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return detail::narrow_to_bfloat(detail::to_sticky_float(value));
  } else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
    return static_cast<T>(value);
  } else {
    return detail::saturate<T>(value);
  }
}

// A value's bits in that type, in the low bytes.
inline std::uint64_t bits_of(double value, DType dtype) {
  std::uint64_t bits = 0;
  visit_any(dtype, [&](auto type) {
    visit_word(sizeof(type), [&](auto word) {
      if constexpr (sizeof(word) == sizeof(type))
        bits = std::bit_cast<decltype(word)>(narrow<decltype(type)>(value));
    });
  });
  return bits;
}

}  // namespace gridwarp
