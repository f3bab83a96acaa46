// Pools rows of a table by bag. docs/embedding_bag.md defines the results.
//
// There are B bags and L indices, and the table has R rows of D columns.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "gridwarp/context.h"
#include "gridwarp/export.h"
#include "gridwarp/view.h"

namespace gridwarp {

enum class BagMode : std::uint8_t { sum, mean, max };

GRIDWARP_API BagMode parse_bag_mode(std::string_view name);  // throws ArgumentError
GRIDWARP_API std::string_view name_of(BagMode mode);

// Indices and offsets are int32 or int64.
struct Bags {
  ConstView indices{};                 // (L) with offsets, or (B, L / B) without
  std::optional<ConstView> offsets{};  // where each bag starts
  // Shaped like the indices, and of the table's type, or float32 for a 16-bit table.
  std::optional<ConstView> per_sample_weights{};
};

// Fields are only ever added at the end.
struct EmbeddingBagOptions {
  BagMode mode = BagMode::mean;
  bool include_last_offset = false;           // the last offset ends a bag, and starts none
  std::optional<std::int64_t> padding_idx{};  // a row to leave out; negative counts from the end
  bool scale_grad_by_freq = false;
  // 8 or 4 if `weight` holds the bytes of a quantized table: see quantized.h. Its type then counts
  // as float32. Only the CPU reads one, and it has no gradient and no renorm.
  int bits = 0;
};

// An absent one is not computed. The last three are int32 or int64.
struct EmbeddingBagOutputs {
  std::optional<View> output{};       // (B, D), of the table's type
  std::optional<View> offset2bag{};   // (L): the bag of each index, or -1
  std::optional<View> bag_size{};     // (B): without padding
  std::optional<View> max_indices{};  // (B, D): the row that won; for BagMode::max only
};

// The rows of the table that some bag uses, in increasing order, and their gradients.
struct SparseRows {
  View rows;    // (count), int32 or int64
  View values;  // (count, D), of the table's type
  // (1), int32 or int64: receives the number of rows. It is needed for arrays on a device.
  std::optional<View> used{};
};

// Each is overwritten. An absent one is not computed.
struct EmbeddingBagGradients {
  std::optional<View> weight{};
  // In place of `weight`. It is called once, on the calling thread, when the count is known.
  // For arrays on a device it is not known in time: `count` is then the lesser of L and R, and only
  // the first `used` rows hold results.
  std::function<SparseRows(std::int64_t count)> sparse_weight{};
  std::optional<View> per_sample_weights{};
};

// Checks the shapes, and returns (B, D). It reads no data.
GRIDWARP_API Dims embedding_bag_output_shape(const ConstView& weight, const Bags& bags,
                                             const EmbeddingBagOptions& options = {});

// For host arrays, the next three throw IndexError for a bad index or offset. See Context::fault.
GRIDWARP_API void embedding_bag(const ConstView& weight, const Bags& bags,
                                const EmbeddingBagOutputs& outputs,
                                const EmbeddingBagOptions& options = {},
                                const Context& context = {});

// `max_indices` is from forward. Without it, BagMode::max finds the winners again.
GRIDWARP_API void embedding_bag_backward(const ConstView& grad_output, const ConstView& weight,
                                         const Bags& bags,
                                         const std::optional<ConstView>& max_indices,
                                         const EmbeddingBagGradients& gradients,
                                         const EmbeddingBagOptions& options = {},
                                         const Context& context = {});

// Scales down, in place, each row that a bag names and whose norm_type-norm is above max_norm.
GRIDWARP_API void embedding_bag_renorm(const View& weight, const Bags& bags, double max_norm,
                                       double norm_type = 2,
                                       const EmbeddingBagOptions& options = {},
                                       const Context& context = {});

// The size of Context::scratch for a call with these arguments. It is 0 for host arrays.
GRIDWARP_API std::size_t embedding_bag_scratch_bytes(const ConstView& weight, const Bags& bags,
                                                     const EmbeddingBagOutputs& outputs,
                                                     const EmbeddingBagOptions& options = {},
                                                     const Context& context = {});
// This does not call gradients.sparse_weight.
GRIDWARP_API std::size_t embedding_bag_backward_scratch_bytes(
    const ConstView& grad_output, const ConstView& weight, const Bags& bags,
    const std::optional<ConstView>& max_indices, const EmbeddingBagGradients& gradients,
    const EmbeddingBagOptions& options = {}, const Context& context = {});
GRIDWARP_API std::size_t embedding_bag_renorm_scratch_bytes(const View& weight, const Bags& bags,
                                                            double max_norm, double norm_type = 2,
                                                            const EmbeddingBagOptions& options = {},
                                                            const Context& context = {});

}  // namespace gridwarp
