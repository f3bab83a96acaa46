// The operators of this back end. Each is run twice: see Queue.
#pragma once

#include <cstdint>
#include <optional>

#include "core/attention.h"
#include "core/bags.h"
#include "core/prefilter.h"
#include "core/sampling.h"
#include "core/strided.h"
#include "gpu/queue.h"

namespace gridwarp::GRIDWARP_GPU {

void sample(Queue& queue, const Sampling& sampling, const Image& input, const PointArray& output);

void sample_backward(Queue& queue, const Sampling& sampling, const PointArray& grad_output,
                     const Image& input, const std::optional<Image>& grad_input,
                     const std::optional<PointArray>& grad_coordinates, bool deterministic);

void prefilter(Queue& queue, const Prefilter& prefilter, const Strided& array);

void pull_back(Queue& queue, const Sampling& sampling, const PullBack& job);

void pool(Queue& queue, const Pooling& pooling, const PoolingOutputs& outputs,
          std::uint32_t* fault);

void pool_backward(Queue& queue, const Pooling& pooling, const Matrix& grad_output,
                   const std::optional<Sequence>& max_indices, const PoolingGradients& gradients,
                   std::uint32_t* fault);

void renorm(Queue& queue, const Pooling& pooling, double max_norm, double norm_type,
            std::uint32_t* fault);

void attend(Queue& queue, const Attention& attention, const FeatureArray& output);

void attend_backward(Queue& queue, const Attention& attention, const AttentionBackward& job,
                     bool deterministic);

}  // namespace gridwarp::GRIDWARP_GPU
