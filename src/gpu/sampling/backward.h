// Chooses and launches the backward kernels. A source file for each precision instantiates this.
#pragma once

#include <optional>

#include "core/strided.h"
#include "gpu/queue.h"

namespace gridwarp::GRIDWARP_GPU {

struct BackwardCall {
  const Sampling& sampling;
  Strided upstream;
  Strided input;
  std::optional<Strided> grad_input;
  std::optional<Strided> grad_coordinates;
  bool deterministic;
};

template <class Real>
void backward(Queue& queue, const BackwardCall& call);

}  // namespace gridwarp::GRIDWARP_GPU
