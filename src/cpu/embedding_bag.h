// The CPU back end of embedding_bag and embedding_bags.
#pragma once

#include <optional>
#include <span>

#include "core/bags.h"
#include "cpu/machine.h"

namespace gridwarp::cpu {

// The indices from the end of the range before this one up to `end` must be in [0, rows).
struct IndexRange {
  std::int64_t end;
  std::int64_t rows;
};

bool are_in_range(const Sequence& indices, std::span<const IndexRange> ranges,
                  const Threads& threads);

// One of the tables of a call. Each takes an equal share of the bags, in turn.
struct PooledTable {
  Matrix matrix{};
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  int bits = 0;
  std::int64_t first_column = 0;  // in the output
};

// What becomes of a table's gradient: at most one of these.
struct GradientTarget {
  std::optional<Matrix> dense{};
  std::function<SparseGradient(std::int64_t count)> sparse{};
  std::optional<Update> update{};
};

// For the rest, indices and offsets have been checked. The next two take the bags from `pooling`,
// and not its table. `max_indices` is for a call with one table.
void embedding_bags(const Pooling& pooling, std::span<const PooledTable> tables,
                    const PoolingOutputs& outputs, const Machine& machine);

void embedding_bags_backward(const Pooling& pooling, std::span<const PooledTable> tables,
                             const Matrix& grad_output, const std::optional<Sequence>& max_indices,
                             std::span<const GradientTarget> targets,
                             const std::optional<Sequence>& grad_weights, const Machine& machine);

inline PooledTable table_of(const Pooling& pooling) {
  return {pooling.table, pooling.rows, pooling.columns, pooling.bits};
}

inline void embedding_bag(const Pooling& pooling, const PoolingOutputs& outputs,
                          const Machine& machine) {
  const PooledTable table = table_of(pooling);
  embedding_bags(pooling, {&table, 1}, outputs, machine);
}

inline void embedding_bag_backward(const Pooling& pooling, const Matrix& grad_output,
                                   const std::optional<Sequence>& max_indices,
                                   const PoolingGradients& gradients, const Machine& machine) {
  const PooledTable table = table_of(pooling);
  const GradientTarget target{gradients.table, gradients.sparse_table};
  embedding_bags_backward(pooling, {&table, 1}, grad_output, max_indices, {&target, 1},
                          gradients.weights, machine);
}

void renorm(const Pooling& pooling, double max_norm, double norm_type, const Threads& threads);

// Returns the first row that cannot be quantized, if there is one, and then writes nothing.
std::optional<std::int64_t> quantize(const Matrix& weight, const PooledTable& packed,
                                     const Threads& threads);

void dequantize(const PooledTable& packed, const Matrix& weight, const Threads& threads);

}  // namespace gridwarp::cpu
