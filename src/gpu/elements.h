// Loads and stores of any element type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/element.h"
#include "core/strided.h"
#include "gpu/platform.h"

namespace gridwarp::GRIDWARP_GPU {

template <class T>
GRIDWARP_DEVICE T lesser(T first, T second) {
  return second < first ? second : first;
}

template <class T>
GRIDWARP_DEVICE T greater(T first, T second) {
  return first < second ? second : first;
}

// widen() and narrow(), with the GPU's own instructions where it has them.
template <class Real, class T>
GRIDWARP_DEVICE Real to_real(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return half_to_float(static_cast<std::uint16_t>(value));
  } else {
    return widen<Real>(value);
  }
}

template <class T, class Real>
GRIDWARP_DEVICE T from_real(Real value) {
  if constexpr (std::is_same_v<T, Float16> && std::is_same_v<Real, float>) {
    return static_cast<Float16>(float_to_half(value));
  } else {
    return narrow<T>(value);
  }
}

// Adjacent elements that move in one instruction.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  T at[kWidth];
};

inline constexpr int kPackWidth = 4;

// Whether every kPackWidth elements along that axis are one aligned pack.
inline bool has_packs(const Strided& array, int along = kChannelAxis) {
  bool aligned =
      array.stride[along] == 1 && array.size[along] % kPackWidth == 0 &&
      reinterpret_cast<std::uintptr_t>(array.data) % (kPackWidth * size_of(array.dtype)) == 0;
  for (int axis = 0; axis < kAxes; ++axis)
    aligned = aligned && (axis == along || array.stride[axis] % kPackWidth == 0);
  return aligned;
}

template <int kWidth, class T>
GRIDWARP_DEVICE Pack<T, kWidth> load_pack(const T* address) {
  return *reinterpret_cast<const Pack<T, kWidth>*>(address);
}

// For memory that no thread writes during the kernel. The compiler may then move the load ahead of
// stores and atomics.
template <class T>
GRIDWARP_DEVICE T read_only(const T* address) {
  if constexpr (sizeof(T) > sizeof(Word128)) {
    return *address;
  } else {
    using Word =
        std::conditional_t<sizeof(T) <= 4,
                           std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>,
                           std::conditional_t<sizeof(T) == 8, Word64, Word128>>;
    static_assert(sizeof(Word) == sizeof(T));
    const Word word = read_only_word(reinterpret_cast<const Word*>(address));
    T value;
    __builtin_memcpy(&value, &word, sizeof(T));
    return value;
  }
}

template <int kWidth, class T>
GRIDWARP_DEVICE Pack<T, kWidth> read_only_pack(const T* address) {
  return read_only(reinterpret_cast<const Pack<T, kWidth>*>(address));
}

template <class T, int kWidth>
GRIDWARP_DEVICE void store_pack(T* address, const Pack<T, kWidth>& pack) {
  *reinterpret_cast<Pack<T, kWidth>*>(address) = pack;
}

// Calls visit(T{}) for a floating type, or with kIntegers as visit_number() does. All
// threads take the same branch, so one kernel serves every type for little: put the branch around
// a batch of loads, and they are still issued together.
template <class Real, bool kIntegers = true, class Visit>
GRIDWARP_DEVICE void with_type(DType dtype, const Visit& visit) {
  if (dtype == DType::float32) return visit(float{});
  if constexpr (std::is_same_v<Real, double>) {
    if (dtype == DType::float64) return visit(double{});
  }
  if constexpr (kIntegers) {
    if (dtype == DType::uint8 || dtype == DType::boolean) return visit(std::uint8_t{});
    if (dtype == DType::int8) return visit(std::int8_t{});
    if (dtype == DType::int16) return visit(std::int16_t{});
    if (dtype == DType::uint16) return visit(std::uint16_t{});
  }
  if constexpr (kIntegers && std::is_same_v<Real, double>) {
    if (dtype == DType::int32) return visit(std::int32_t{});
    if (dtype == DType::uint32) return visit(std::uint32_t{});
    if (dtype == DType::int64) return visit(std::int64_t{});
    if (dtype == DType::uint64) return visit(std::uint64_t{});
  }
  if (dtype == DType::float16) return visit(Float16{});
  return visit(BFloat16{});
}

template <class Real, bool kIntegers = true, class Index>
GRIDWARP_DEVICE Real load(const std::byte* data, DType dtype, Index offset) {
  Real value = 0;
  with_type<Real, kIntegers>(dtype, [&](auto type) GRIDWARP_INLINE_LAMBDA {
    value = to_real<Real>(reinterpret_cast<const decltype(type)*>(data)[offset]);
  });
  return value;
}

template <bool kIntegers = true, class Real, class Index>
GRIDWARP_DEVICE void store(std::byte* data, DType dtype, Index offset, Real value) {
  with_type<Real, kIntegers>(dtype, [&](auto type) GRIDWARP_INLINE_LAMBDA {
    reinterpret_cast<decltype(type)*>(data)[offset] = from_real<decltype(type)>(value);
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
