// Deformable attention as a weighted sum of the reference's own samples.
#pragma once

#include "gridwarp/deformable_attention.h"
#include "reference/tensor.h"

namespace gridwarp::reference {

struct AttentionResults {
  Sums output;
  Sums grad_value;
  Sums grad_locations;
  Sums grad_weights;
};

AttentionResults deformable_attention(const ConstView& value, const Pyramid& pyramid,
                                      const ConstView& locations, const ConstView& weights,
                                      const ConstView& grad_output);

}  // namespace gridwarp::reference
