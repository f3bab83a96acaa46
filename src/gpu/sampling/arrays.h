// How the sampling kernels address their arrays.
#pragma once

#include <algorithm>
#include <cmath>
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

// For the offsets of all elements, and of those up to `margin` steps beyond each axis.
inline bool fits_32_bits(const Strided& array, const Sizes& margin = {}) {
  double span = 1;  // in float64, which cannot overflow
  double elements = 1;
  for (int axis = 0; axis < kAxes; ++axis) {
    const auto steps = std::max<std::int64_t>(array.size[axis] - 1, 0) + margin[axis];
    span += std::abs(static_cast<double>(array.stride[axis])) * static_cast<double>(steps);
    elements *= static_cast<double>(array.size[axis]);
  }
  return std::max(span, elements) <= 0x1p31 - 0x1p16;  // with room for a last stride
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
