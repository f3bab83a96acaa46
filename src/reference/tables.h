// Quantized tables, many tables in one call, and the optimizers, as plain float64 loops, written
// from their definitions in docs/tables.md.
#pragma once

#include <span>
#include <vector>

#include "gridwarp/embedding_bags.h"
#include "reference/embedding_bag.h"

namespace gridwarp::reference {

// The values of a table, which is quantized unless `bits` is 0. Such a value is a sum of two terms.
Sums table_entries(const ConstView& weight, int bits);

struct EmbeddingBagsResults {
  Sums output;
  Sums grad_per_sample_weights;
  std::vector<EmbeddingBagResults> tables;  // of embedding_bag on each
};

EmbeddingBagsResults embedding_bags(std::span<const Table> tables, const Bags& bags,
                                    const ConstView& grad_output,
                                    const EmbeddingBagsOptions& options);

struct UpdateResults {
  Sums weight;
  Sums state;
};

// What the update's arrays will hold. It changes neither.
UpdateResults update(const TableUpdate& step, const EmbeddingBagResults& gradient);

}  // namespace gridwarp::reference
