// Multi-scale deformable attention: for each query and head, a weighted sum of linear samples from
// a pyramid of feature maps. docs/deformable_attention.md defines the results.
//
//   value      (N, S, M, D)           M heads of D channels; S runs through each level's pixels
//   locations  (N, Q, M, L, P, 2|3)   x first; 0 and 1 are a level's outer edges
//   weights    (N, Q, M, L, P)
//   output     (N, Q, M * D)          of the value's type
//
// With Pyramid::points_per_level, the axes L and P are one axis of their sum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "gridwarp/context.h"
#include "gridwarp/export.h"
#include "gridwarp/view.h"

namespace gridwarp {

// Both are in host memory, wherever the arrays are. Fields are only ever added at the end.
struct Pyramid {
  std::span<const Dims> shapes{};  // (height, width) or (depth, height, width), for each level
  std::span<const std::int64_t> points_per_level{};
};

// Each has the shape and type of its argument, and is overwritten. An absent one is not computed.
struct AttentionGradients {
  std::optional<View> value{};
  std::optional<View> locations{};
  std::optional<View> weights{};
};

// Checks the shapes against each other, and returns that of the output.
GRIDWARP_API Dims deformable_attention_output_shape(const ConstView& value, const Pyramid& pyramid,
                                                    const ConstView& locations,
                                                    const ConstView& weights);

GRIDWARP_API void deformable_attention(const ConstView& value, const Pyramid& pyramid,
                                       const ConstView& locations, const ConstView& weights,
                                       const View& output, const Context& context = {});

GRIDWARP_API void deformable_attention_backward(const ConstView& grad_output,
                                                const ConstView& value, const Pyramid& pyramid,
                                                const ConstView& locations,
                                                const ConstView& weights,
                                                const AttentionGradients& gradients,
                                                const Context& context = {});

// The size of Context::scratch for a call with these arguments. It is 0 for host arrays.
GRIDWARP_API std::size_t deformable_attention_scratch_bytes(
    const ConstView& value, const Pyramid& pyramid, const ConstView& locations,
    const ConstView& weights, const View& output, const Context& context = {});
GRIDWARP_API std::size_t deformable_attention_backward_scratch_bytes(
    const ConstView& grad_output, const ConstView& value, const Pyramid& pyramid,
    const ConstView& locations, const ConstView& weights, const AttentionGradients& gradients,
    const Context& context = {});

}  // namespace gridwarp
