// The one definition of how far a result may be from the reference. See docs/accuracy.md.
#pragma once

#include <string>

#include "gridwarp/view.h"
#include "reference/tensor.h"

namespace gridwarp::conformance {

// Half the distance from 1 to the next number of a floating type.
double unit_roundoff(DType dtype);

// The type that sums are at least as precise as.
DType sum_type(DType first, DType second);

// What each term of an input gradient may lose in a GPU's fixed-point sum, as a part of `largest`:
// the greatest finite upstream value of its channel, times 32 times the greatest step in pixels of
// each direction. `points` is how many add to one item of the gradient.
double fixed_point_step(std::int64_t points, double largest, DType summed);

// The reference's value, brought into the range of `stored`, and the error allowed around it.
struct Expected {
  Expected(const reference::Sums& sums, DType stored, DType summed, double step = 0);
  explicit Expected(const reference::Tensor& exactly) : value(exactly), tolerance(exactly.shape) {}

  // Describes the first element that is too far off, or is empty. Where the reference is not
  // finite, any value that is not finite will do.
  [[nodiscard]] std::string mismatch(const ConstView& result) const;

  reference::Tensor value;
  reference::Tensor tolerance;
};

}  // namespace gridwarp::conformance
