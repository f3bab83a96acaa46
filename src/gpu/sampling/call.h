// One sampling call, forward or backward, and the strategy for it.
#pragma once

#include <optional>

#include "core/strategy.h"
#include "core/strided.h"
#include "gpu/queue.h"

namespace gridwarp::GRIDWARP_GPU {

struct SamplingCall {
  [[nodiscard]] bool is_backward() const { return grad_input || grad_coordinates; }

  const Sampling& sampling;
  Strided input;
  Strided values;  // the output, or its gradient
  std::optional<Strided> grad_input{};
  std::optional<Strided> grad_coordinates{};
  bool deterministic = false;
};

// Whether the general kernels can run it in float32 with 32-bit offsets.
bool is_narrow(const SamplingCall& call);

Strategy choose(const SamplingCall& call, const Queue& queue);

// What runs each strategy. `general` has a source file for each direction and precision.
void general_forward(Queue& queue, const SamplingCall& call);
template <class Real>
void general_backward(Queue& queue, const SamplingCall& call);
void forward_by_points(Queue& queue, const SamplingCall& call);
void forward_by_channels(Queue& queue, const SamplingCall& call);

// These three add to an input gradient that is float32, and has been cleared.
void backward_by_points(Queue& queue, const SamplingCall& call);
void backward_by_tiles(Queue& queue, const SamplingCall& call);
void backward_by_channels(Queue& queue, const SamplingCall& call);

// Copies an image to another layout, or from float32 to another floating type.
void copy_image(Queue& queue, const Strided& from, const Strided& to);

}  // namespace gridwarp::GRIDWARP_GPU
