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

// The reference's value, brought into the range of `stored`, and the error allowed around it.
struct Expected {
  Expected(const reference::Sums& sums, DType stored, DType summed);
  explicit Expected(const reference::Tensor& exactly) : value(exactly), tolerance(exactly.shape) {}

  // Describes the first element that is too far off, or is empty. Where the reference is not
  // finite, any value that is not finite will do.
  [[nodiscard]] std::string mismatch(const ConstView& result) const;

  reference::Tensor value;
  reference::Tensor tolerance;
};

}  // namespace gridwarp::conformance
