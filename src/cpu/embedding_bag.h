// The CPU back end of embedding_bag.
#pragma once

#include <optional>

#include "core/bags.h"
#include "cpu/machine.h"

namespace gridwarp::cpu {

// Whether the first `count` indices are all in [0, rows).
bool all_below(const Sequence& indices, std::int64_t count, std::int64_t rows,
               const Threads& threads);

// For the rest, indices and offsets have been checked.
void embedding_bag(const Pooling& pooling, const PoolingOutputs& outputs, const Machine& machine);

void embedding_bag_backward(const Pooling& pooling, const Matrix& grad_output,
                            const std::optional<Sequence>& max_indices,
                            const PoolingGradients& gradients, const Machine& machine);

void renorm(const Pooling& pooling, double max_norm, double norm_type, const Threads& threads);

}  // namespace gridwarp::cpu
