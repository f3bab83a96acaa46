#include "gpu/sampling/backward.h"

#include "gpu/operators.h"
#include "gpu/sampling/point.h"
#include "gpu/sampling/walk.h"

namespace gridwarp::GRIDWARP_GPU {

void sample_backward(Queue& queue, const Sampling& sampling, const PointArray& grad_output,
                     const Image& input, const std::optional<Image>& grad_input,
                     const std::optional<PointArray>& grad_coordinates, bool deterministic) {
  BackwardCall call{sampling,
                    strided_points(sampling, grad_output, sampling.channels),
                    strided_image(sampling, input),
                    {},
                    {},
                    deterministic};
  const Strided to_input = grad_input ? strided_image(sampling, *grad_input) : Strided{};
  const Strided to_coordinates =
      grad_coordinates ? strided_points(sampling, *grad_coordinates, sampling.rank) : Strided{};
  if (grad_input) {
    if (sampling.is_empty() || sampling.vanishes(0)) {
      clear(queue, to_input);
    } else {
      call.grad_input = to_input;
    }
  }
  if (grad_coordinates) {
    if (sampling.is_empty() || sampling.vanishes(1)) {
      clear(queue, to_coordinates);
    } else {
      call.grad_coordinates = to_coordinates;
    }
  }
  // 1D has no tile, whose partial sums keep many terms on one pixel from drifting in float32.
  const bool may_drift = sampling.rank == 1 && call.grad_input && !deterministic;
  const bool narrow =
      !may_drift && is_narrow(sampling, {call.upstream, call.input, to_input, to_coordinates});
  (narrow ? backward<float> : backward<double>)(queue, call);
}

}  // namespace gridwarp::GRIDWARP_GPU
