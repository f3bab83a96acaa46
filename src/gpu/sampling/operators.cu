// Runs a sampling call by its strategy, with the copies that this needs before and after.
#include "gpu/operators.h"

#include "gpu/sampling/call.h"
#include "gpu/sampling/elementwise.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// Gives memory to an array that has none.
Strided in_scratch(Queue& queue, Strided array) {
  const std::int64_t size = size_of(array.dtype);
  array.data = queue.take<std::byte>(array.elements() * size);
  return array;
}

// A channels-last copy, with zeros that pad each pixel to whole packs.
Strided staged_input(Queue& queue, const Strided& input) {
  if (has_packs(input)) return input;
  const Strided copy = in_scratch(queue, input.padded_twin(nullptr, input.dtype, kPackWidth));
  copy_image(queue, input, copy);
  return copy;
}

// Where the lean kernels sum a gradient: in itself if they can.
Strided sums_for(Queue& queue, const Strided& gradient, bool is_staged) {
  if (is_staged && !has_packs(gradient))
    return in_scratch(queue, gradient.padded_twin(nullptr, DType::float32, kPackWidth));
  if (gradient.dtype == DType::float32) return gradient;
  return in_scratch(queue, gradient.dense_twin(nullptr, DType::float32));
}

void run_backward(Queue& queue, const SamplingCall& call) {
  const Strategy strategy = queue.note(choose(call, queue));
  if (strategy == Strategy::general)
    return (is_narrow(call) ? general_backward<float> : general_backward<double>)(queue, call);
  const bool is_staged = strategy == Strategy::staged;
  SamplingCall lean = call;
  if (is_staged && call.grad_coordinates) lean.input = staged_input(queue, call.input);
  if (call.grad_input) {
    lean.grad_input = sums_for(queue, *call.grad_input, is_staged);
    clear(queue, *lean.grad_input);
  }
  (strategy == Strategy::points ? backward_by_points
   : strategy == Strategy::tile ? backward_by_tiles
                                : backward_by_channels)(queue, lean);
  if (call.grad_input && lean.grad_input->data != call.grad_input->data)
    copy_image(queue, *lean.grad_input, *call.grad_input);
}

}  // namespace

void sample(Queue& queue, const Sampling& sampling, const Image& input, const PointArray& output) {
  if (sampling.is_empty()) return;
  SamplingCall call{sampling, strided_image(sampling, input),
                    strided_points(sampling, output, sampling.channels)};
  if (sampling.vanishes(0)) return clear(queue, call.values);
  const Strategy strategy = queue.note(choose(call, queue));
  if (strategy == Strategy::staged) call.input = staged_input(queue, call.input);
  (strategy == Strategy::general  ? general_forward
   : strategy == Strategy::points ? forward_by_points
                                  : forward_by_channels)(queue, call);
}

void sample_backward(Queue& queue, const Sampling& sampling, const PointArray& grad_output,
                     const Image& input, const std::optional<Image>& grad_input,
                     const std::optional<PointArray>& grad_coordinates, bool deterministic) {
  const auto unless_zero = [&](const Strided& gradient, int order) -> std::optional<Strided> {
    if (!sampling.is_empty() && !sampling.vanishes(order)) return gradient;
    clear(queue, gradient);
    return std::nullopt;
  };
  SamplingCall call{.sampling = sampling,
                    .input = strided_image(sampling, input),
                    .values = strided_points(sampling, grad_output, sampling.channels),
                    .deterministic = deterministic};
  if (grad_input) call.grad_input = unless_zero(strided_image(sampling, *grad_input), 0);
  if (grad_coordinates)
    call.grad_coordinates =
        unless_zero(strided_points(sampling, *grad_coordinates, sampling.rank), 1);
  // In a pass of its own, the grid gradient has the same bits whether or not the other is wanted.
  if (deterministic && call.grad_input && call.grad_coordinates) {
    run_backward(queue, {sampling, call.input, call.values, call.grad_input, {}, true});
    call.grad_input.reset();
  }
  if (call.is_backward()) run_backward(queue, call);
}

}  // namespace gridwarp::GRIDWARP_GPU
