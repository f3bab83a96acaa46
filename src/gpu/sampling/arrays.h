// How the sampling kernels address their arrays.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <type_traits>

#include "core/strided.h"
#include "gpu/divisor.h"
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

// Whether every kPackWidth elements along that axis are one aligned pack.
inline bool has_packs(const Strided& array, int along = kChannelAxis) {
  bool aligned =
      array.stride[along] == 1 && array.size[along] % kPackWidth == 0 &&
      reinterpret_cast<std::uintptr_t>(array.data) % (kPackWidth * size_of(array.dtype)) == 0;
  for (int axis = 0; axis < kAxes; ++axis)
    aligned = aligned && (axis == along || array.stride[axis] % kPackWidth == 0);
  return aligned;
}

// The tap that a corner has on one axis: corner = x + kTaps * (y + kTaps * z).
template <class Filter, class Number>
GRIDWARP_DEVICE constexpr Number tap_of(Number corner, int axis) {
  constexpr Number kTaps = Filter::kTaps;
  return (axis == 0 ? corner : axis == 1 ? corner / kTaps : corner / (kTaps * kTaps)) % kTaps;
}

// Calls visit(std::integral_constant<int, rank>{}).
template <class Visit>
void with_rank(int rank, const Visit& visit) {
  if (rank == 1) return visit(std::integral_constant<int, 1>{});
  if (rank == 2) return visit(std::integral_constant<int, 2>{});
  if (rank == 3) return visit(std::integral_constant<int, 3>{});
  throw std::logic_error("there is no kernel for this rank");
}

}  // namespace gridwarp::GRIDWARP_GPU
