#pragma once

#include <bit>
#include <cstdint>

#include "core/portable.h"
#include "gpu/platform.h"

namespace gridwarp::GRIDWARP_GPU {

// Divides numbers that are not negative. A GPU has no instruction for that, so for 32 bits this
// multiplies by a reciprocal. With s = ceil(log2(d)) and m = floor(2^32 * (2^s - d) / d) + 1,
// n / d = ((n * m >> 32) + n) >> s, and the sum cannot overflow while n < 2^31.
template <class Index>
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(std::int64_t value) : value_(static_cast<Index>(value)) {
    if constexpr (sizeof(Index) == 4) {
      const auto divisor = static_cast<std::uint64_t>(value);
      shift_ = static_cast<int>(std::bit_width(divisor - 1));
      multiplier_ = static_cast<std::uint32_t>(
          (((std::uint64_t{1} << shift_) - divisor) << 32) / divisor + 1);
    }
  }

  [[nodiscard]] GRIDWARP_PORTABLE Index value() const { return value_; }

  // Returns the remainder, and leaves the quotient in `number`.
  GRIDWARP_DEVICE Index split(Index& number) const {
    const Index whole = number;
    if constexpr (sizeof(Index) == 4) {
      const auto bits = static_cast<std::uint32_t>(whole);
      number = static_cast<Index>((__umulhi(bits, multiplier_) + bits) >> shift_);
    } else {
      number = value_ == 1 ? whole : whole / value_;
    }
    return whole - number * value_;
  }

 private:
  Index value_ = 1;
  std::uint32_t multiplier_ = 1;
  int shift_ = 0;
};

}  // namespace gridwarp::GRIDWARP_GPU
