// The dispatches of each operator.
#pragma once

#include <optional>

#include "core/bags.h"
#include "core/sampling.h"
#include "shaders/builder.h"

namespace gridwarp::shaders {

void sample(Builder& builder, const Sampling& sampling, const Image& input,
            const PointArray& output);

void sample_backward(Builder& builder, const Sampling& sampling, const PointArray& grad_output,
                     const Image& input, const std::optional<Image>& grad_input,
                     const std::optional<PointArray>& grad_coordinates);

void pull_back(Builder& builder, const Sampling& sampling, const PullBack& job);

// `fault` may be null.
void pool(Builder& builder, const Pooling& pooling, const PoolingOutputs& outputs,
          std::byte* fault);

void pool_backward(Builder& builder, const Pooling& pooling, const Matrix& grad_output,
                   const std::optional<Sequence>& max_indices, const PoolingGradients& gradients,
                   std::byte* fault);

}  // namespace gridwarp::shaders
