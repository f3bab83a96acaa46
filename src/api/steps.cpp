#include "api/steps.h"

#include "core/element.h"

namespace gridwarp {
namespace {

// The same call, on the coefficients of its spline.
Sampling on_coefficients(Sampling sampling) {
  if (is_periodic(sampling.padding)) return sampling;
  sampling.margin = horizon_of(sampling.mode, sampling.float64);
  for (int axis = 0; axis < sampling.rank; ++axis)
    sampling.extent[axis] += std::int64_t{2} * sampling.margin;
  return sampling;
}

// A call that copies images of that extent.
Sampling copying(const Sampling& like, std::int64_t batch, const PerAxis<std::int64_t>& extent) {
  return {.rank = kMaxSpatialRank,
          .mode = Mode::nearest,
          .batch = batch,
          .channels = like.channels,
          .points = extent[0] * extent[1] * extent[2],
          .extent = extent,
          .point_extent = extent,
          .source = Origin::index,
          .coordinates = {.batch = 1},
          .scale = {1, 1, 1},
          .float64 = like.float64};
}

// A call that copies the input to where its coefficients will be, and fills their margins.
Sampling extending(const Sampling& sampling, std::int64_t batch) {
  const Sampling padded = on_coefficients(sampling);
  Sampling copy = copying(sampling, batch, padded.extent);
  copy.rank = sampling.rank;
  copy.extent = sampling.extent;
  copy.margin = -padded.margin;
  copy.padding = sampling.padding;
  if (has_fill(sampling.padding)) {
    copy.fill = sampling.fill;
    copy.channel_fill = sampling.channel_fill;
  }
  return copy;
}

bool holds_fill(const Sampling& sampling, DType dtype) {
  bool holds = true;
  visit_any(dtype, [&]<class T>(T) {
    for (std::int64_t channel = 0; channel < sampling.channels; ++channel) {
      const double fill = sampling.fill_of(channel);
      holds = holds && widen<double>(narrow<T>(fill)) == fill;
    }
  });
  return holds;
}

}  // namespace

Dims coefficients_shape(const Sampling& sampling, std::int64_t batch) {
  const Sampling padded = on_coefficients(sampling);
  Dims shape{batch, sampling.channels};
  for (int axis = sampling.rank - 1; axis >= 0; --axis) shape.push_back(padded.extent[axis]);
  return shape;
}

void Steps::sample(const Image& input, const PointArray& output) const {
  if (sampling_.mode == Mode::label && output.dtype != input.array.dtype && !sampling_.is_empty())
    return sample_and_convert(input, output);
  if (!prefilters_) return backend_.sample(sampling_, input, output);
  const Image coefficients = take_coefficients(input.array.batch);
  find_coefficients(input, coefficients);
  backend_.sample(on_coefficients(sampling_), coefficients, output);
}

void Steps::sample_backward(const PointArray& grad_output, const Image& input,
                            const std::optional<Image>& grad_input,
                            const std::optional<PointArray>& grad_coordinates) const {
  if (!prefilters_)
    return backend_.sample_backward(sampling_, grad_output, input, grad_input, grad_coordinates);
  // One gradient after the other, so that one array holds the coefficients and then their gradient.
  const Sampling padded = on_coefficients(sampling_);
  const Image room = take_coefficients(input.array.batch);
  if (grad_coordinates) {
    find_coefficients(input, room);
    backend_.sample_backward(padded, grad_output, room, {}, grad_coordinates);
  }
  if (!grad_input) return;
  backend_.sample_backward(padded, grad_output, room, room, {});
  prefilter(room, true);
  backend_.sample_backward(extending(sampling_, room.array.batch), room.array, *grad_input,
                           grad_input, {});
}

void Steps::find_coefficients(const Image& input, const Image& coefficients) const {
  backend_.sample(extending(sampling_, input.array.batch), input, coefficients.array);
  prefilter(coefficients, false);
}

void Steps::sample_and_convert(const Image& input, const PointArray& output) const {
  // The fill value has a vote too, and a wider type is often chosen to make room for it.
  if (!holds_fill(sampling_, input.array.dtype)) {
    const Image converted = take_image(output.dtype, input.array.batch, sampling_.extent);
    backend_.sample(copying(sampling_, input.array.batch, sampling_.extent), input,
                    converted.array);
    return backend_.sample(sampling_, converted, output);
  }
  const Image labels = take_image(input.array.dtype, sampling_.batch, sampling_.point_extent);
  backend_.sample(sampling_, input, labels.array);
  backend_.sample(copying(sampling_, sampling_.batch, sampling_.point_extent), labels, output);
}

Image Steps::take_coefficients(std::int64_t batch) const {
  return take_image(sampling_.float64 ? DType::float64 : DType::float32, batch,
                    on_coefficients(sampling_).extent);
}

Image Steps::take_image(DType dtype, std::int64_t batch,
                        const PerAxis<std::int64_t>& extent) const {
  // Back ends read many channels best side by side, and would copy them once more to get that.
  constexpr std::int64_t kManyChannels = 8;
  const std::int64_t channels = sampling_.channels;
  const std::int64_t pixels = extent[0] * extent[1] * extent[2];
  std::byte* const memory =
      backend_.take_scratch(sampling_.mode, batch * channels * pixels * size_of(dtype));
  const auto array_of = channels < kManyChannels ? planar_array : interleaved_array;
  return dense_image(array_of(memory, dtype, batch, pixels, channels), extent);
}

void Steps::prefilter(const Image& coefficients, bool is_transposed) const {
  const Padding padding = is_periodic(sampling_.padding) ? sampling_.padding : Padding::reflection;
  backend_.prefilter({sampling_.rank, sampling_.mode, padding, is_transposed},
                     strided_image(on_coefficients(sampling_), coefficients));
}

}  // namespace gridwarp
