// A number held as the sum of two float32s, which has about 48 bits of precision. It stands in for
// float64, which most GPUs run at 1/64 of the speed.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "gpu/elements.h"

namespace gridwarp::GRIDWARP_GPU {

// `high` is the result in float32 arithmetic, and `low` gathers its rounding errors. So an infinity
// stays one in `high`, where `low` is then NaN.
struct FloatPair {
  FloatPair() = default;
  GRIDWARP_DEVICE FloatPair(float value, float error = 0) : high(value), low(error) {}

  // The nearest float32, which `high` may not be after terms have cancelled.
  GRIDWARP_DEVICE explicit operator float() const {
    return std::isfinite(high) ? high + low : high;
  }

  float high;
  float low;
};

// What a kernel computes in where `Real` is not precise enough.
template <class Real>
using WideFor = std::conditional_t<std::is_same_v<Real, float>, FloatPair, double>;

// Knuth's two-sum: high + low is exactly first + second.
GRIDWARP_DEVICE FloatPair exact_sum(float first, float second) {
  const float sum = first + second;
  const float from_second = sum - first;
  return {sum, (first - (sum - from_second)) + (second - from_second)};
}

// Makes `high` the nearest float32.
GRIDWARP_DEVICE FloatPair normalized(FloatPair number) {
  return std::isfinite(number.high) ? exact_sum(number.high, number.low) : number;
}

GRIDWARP_DEVICE bool operator==(FloatPair first, FloatPair second) {
  return first.high == second.high && first.low == second.low;
}

GRIDWARP_DEVICE FloatPair operator-(FloatPair number) { return {-number.high, -number.low}; }

GRIDWARP_DEVICE FloatPair operator+(FloatPair first, FloatPair second) {
  const FloatPair sum = exact_sum(first.high, second.high);
  return {sum.high, sum.low + (first.low + second.low)};
}

// For long sums, in which `low` would otherwise grow until it had rounding errors of its own.
GRIDWARP_DEVICE FloatPair& operator+=(FloatPair& sum, FloatPair term) {
  return sum = normalized(sum + term);
}

GRIDWARP_DEVICE FloatPair operator*(FloatPair first, FloatPair second) {
  const float product = first.high * second.high;
  const float error = std::fma(first.high, second.high, -product);
  return {product, std::fma(first.high, second.low, std::fma(first.low, second.high, error))};
}

GRIDWARP_DEVICE FloatPair multiply_add(FloatPair first, FloatPair second, FloatPair addend) {
  return first * second + addend;
}

GRIDWARP_DEVICE FloatPair operator/(FloatPair dividend, FloatPair divisor) {
  dividend = normalized(dividend);
  divisor = normalized(divisor);
  const float guess = dividend.high / divisor.high;
  const FloatPair rest = multiply_add(-guess, divisor, dividend);
  const float correction = (rest.high + rest.low) / divisor.high;
  return {guess, std::isfinite(correction) ? correction : 0};
}

// A floating-point number in the layout of a float64, which only integer instructions touch.
// `upper` becomes the mantissa of a pair's high part, and `lower` its low part:
//
//   | sign: 1 | exponent: 11 | upper: 23 | lower: 29 |
class WideBits {
 public:
  GRIDWARP_DEVICE explicit WideBits(std::uint64_t float64) : bits_(float64) {}

  GRIDWARP_DEVICE explicit WideBits(float value) {
    const int raised = std::fabs(value) < 0x1p-126F ? 32 : 0;  // makes a subnormal normal
    const std::uint64_t bits = std::bit_cast<std::uint32_t>(raised > 0 ? value * 0x1p32F : value);
    const std::uint64_t magnitude = bits & 0x7FFFFFFF;
    const std::uint64_t rebias =
        std::isfinite(value) ? kBias - kFloatBias - raised : kNotFinite - 0xFF;
    bits_ = (bits >> 31) << 63 | (magnitude == 0 ? 0 : (magnitude << 29) + (rebias << 52));
  }

  // A finite number is below 2^(exponent() + 1) in size.
  [[nodiscard]] GRIDWARP_DEVICE int exponent() const { return field() - kBias; }
  [[nodiscard]] GRIDWARP_DEVICE bool is_finite() const { return field() != kNotFinite; }

  // The number times 2^shift. If that is too small for float32 it is 0, and if too large it is
  // still finite, so that it gives 0 when multiplied by 0.
  [[nodiscard]] GRIDWARP_DEVICE FloatPair scaled(int shift) const {
    constexpr std::uint32_t kLowBits = (1U << 29) - 1;
    const auto sign = static_cast<std::uint32_t>(bits_ >> 63) << 31;
    const auto upper = static_cast<std::uint32_t>(bits_ >> 29) & 0x7FFFFF;
    const auto lower = static_cast<std::uint32_t>(bits_) & kLowBits;
    if (!is_finite()) return {as_float(sign | 0x7F800000 | upper | (lower != 0 ? 1 : 0)), 0};
    const int biased = lesser(exponent() + shift + kFloatBias, 0xFE);
    if (biased <= 0 || field() == 0) return {0, 0};
    const std::uint32_t power = sign | static_cast<std::uint32_t>(biased) << 23;
    return {as_float(power | upper), static_cast<float>(lower) * 0x1p-52F * as_float(power)};
  }

 private:
  static constexpr int kBias = 1023;
  static constexpr int kFloatBias = 127;
  static constexpr int kNotFinite = 0x7FF;

  GRIDWARP_DEVICE static float as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }
  [[nodiscard]] GRIDWARP_DEVICE int field() const { return static_cast<int>(bits_ >> 52) & 0x7FF; }

  std::uint64_t bits_;
};

}  // namespace gridwarp::GRIDWARP_GPU
