// embedding_bag as plain float64 loops, written from its definition in docs/embedding_bag.md.
#pragma once

#include "gridwarp/embedding_bag.h"
#include "reference/tensor.h"

namespace gridwarp::reference {

struct EmbeddingBagResults {
  Sums output;
  Sums grad_weight;
  Sums grad_per_sample_weights;
  Tensor offset2bag;
  Tensor bag_size;
  Tensor max_indices;
  Tensor uses;  // how often the bags name each row, padding aside
};

EmbeddingBagResults embedding_bag(const ConstView& weight, const Bags& bags,
                                  const ConstView& grad_output, const EmbeddingBagOptions& options);

}  // namespace gridwarp::reference
