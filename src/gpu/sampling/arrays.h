// How the sampling kernels address their arrays.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "core/strided.h"
#include "gpu/elements.h"

namespace gridwarp::GRIDWARP_GPU {

// Offsets are as wide as the arithmetic, so arrays too large for 32 bits run in float64.
template <class Real>
using IndexFor = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

inline bool fits_32_bits(const Strided& array) {
  constexpr std::int64_t kLimit = (std::int64_t{1} << 31) - (1 << 16);  // room for a last stride
  return array.span() <= kLimit && array.elements() <= kLimit;
}

template <class Index>
struct Array {
  Array() = default;
  explicit Array(const Strided& array) : data(array.data), dtype(array.dtype) {
    for (int axis = 0; axis < kAxes; ++axis) stride[axis] = static_cast<Index>(array.stride[axis]);
  }

  // `at` is x, y and z.
  [[nodiscard]] GRIDWARP_DEVICE Index offset_of(const Index* at, Index item) const {
    return at[0] * stride[0] + at[1] * stride[1] + at[2] * stride[2] + item * stride[kItemAxis];
  }
  [[nodiscard]] GRIDWARP_DEVICE Index plane(Index item, Index channel) const {
    return item * stride[kItemAxis] + channel * stride[kChannelAxis];
  }

  std::byte* data = nullptr;
  DType dtype = DType::float32;
  Index stride[kAxes] = {};
};

// Divides numbers that are not negative. A GPU has no instruction for that, so for 32 bits this
// multiplies by a reciprocal.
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

// Whether every group of kPackWidth channels is one aligned pack.
inline bool has_packs(const Strided& array) {
  bool aligned =
      array.stride[kChannelAxis] == 1 && array.size[kChannelAxis] % kPackWidth == 0 &&
      reinterpret_cast<std::uintptr_t>(array.data) % (kPackWidth * size_of(array.dtype)) == 0;
  for (const int axis : {0, 1, 2, kItemAxis})
    aligned = aligned && array.stride[axis] % kPackWidth == 0;
  return aligned;
}

}  // namespace gridwarp::GRIDWARP_GPU
