// Pools bags from many tables in one call, on the CPU. docs/tables.md defines the results.
//
// There are T tables, and B bags for each. Bags::indices has those of table 0, then those of table
// 1, and so on. Bags::offsets has T * B + 1 entries. The output has a row for each of the B bags,
// in which the tables' results stand side by side.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "gridwarp/embedding_bag.h"

namespace gridwarp {

struct Table {
  ConstView weight{};
  int bits = 0;  // 8 or 4 if `weight` holds the bytes of a quantized table
};

// Fields are only ever added at the end.
struct EmbeddingBagsOptions {
  BagMode mode = BagMode::sum;
};

enum class Optimizer : std::uint8_t { sgd, adagrad, rowwise_adagrad };

GRIDWARP_API Optimizer parse_optimizer(std::string_view name);  // throws ArgumentError
GRIDWARP_API std::string_view name_of(Optimizer optimizer);

// One step of an optimizer, for each row that a bag uses.
struct TableUpdate {
  View weight{};  // the table itself
  // Adagrad's sums of squares: (R, D), or (R) for the row-wise one. Of the table's type, or float32
  // for a 16-bit table. SGD has none.
  std::optional<View> state{};
  Optimizer optimizer = Optimizer::sgd;
  double lr = 0.01;
  double eps = 1e-10;
};

// What becomes of one table's gradient: at most one of these, and none for a quantized table.
// The first two are as in EmbeddingBagGradients.
struct TableGradient {
  std::optional<View> weight{};
  std::function<SparseRows(std::int64_t count)> sparse_weight{};
  std::optional<TableUpdate> update{};
};

struct EmbeddingBagsGradients {
  std::span<const TableGradient> tables{};   // one for each table, or none at all
  std::optional<View> per_sample_weights{};  // from the tables as they are before any update
};

// Checks the shapes, and returns (B, the sum of the tables' columns). It reads no data.
GRIDWARP_API Dims embedding_bags_output_shape(std::span<const Table> tables, const Bags& bags);

// The type that all of the tables have, or else float32. A quantized table counts as float32, and
// float64 mixes with no other type.
GRIDWARP_API DType embedding_bags_output_type(std::span<const Table> tables);

// These two throw IndexError for a bad offset, or an index that is not a row of its own table.
GRIDWARP_API void embedding_bags(std::span<const Table> tables, const Bags& bags,
                                 const View& output, const EmbeddingBagsOptions& options = {},
                                 const Context& context = {});

GRIDWARP_API void embedding_bags_backward(const ConstView& grad_output,
                                          std::span<const Table> tables, const Bags& bags,
                                          const EmbeddingBagsGradients& gradients,
                                          const EmbeddingBagsOptions& options = {},
                                          const Context& context = {});

}  // namespace gridwarp
