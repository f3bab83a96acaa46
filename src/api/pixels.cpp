// Checks the arguments of the pixel functions, and hands them to a back end.
#include "gridwarp/pixels.h"

#include <cmath>

#include "api/pixel_call.h"

namespace gridwarp {
namespace {

bool is_fortran_ordered(const ConstView& output, const Map& map) {
  const int last = output.shape.size() - 1;
  return !map.points && last > 2 && output.strides.size() == last + 1 && output.shape[2] > 1 &&
         output.shape[last] > 1 && output.strides[2] > 0 &&
         output.strides[2] < output.strides[last];
}

const char* name_for(const Map& map) { return map.points ? "sample" : "warp"; }

// A float that is not whole has most likely been interpolated before. Only the host can be asked.
void require_labels(const PixelCall& call, const Argument& input) {
  if (!is_floating(input.dtype) || input.elements == 0 || call.route.is_measuring() ||
      call.route.home().kind != DeviceKind::cpu)
    return;
  Strided image = strided_image(call.sampling, as_image(call.orientation.turned(input)));
  for (int axis = 0; axis < kAxes; ++axis) {
    if (image.stride[axis] == 0) image.size[axis] = 1;
  }
  const FlatAxes axes = image.in_memory_order();
  visit_floating(input.dtype, [&]<class T>(T) {
    for (std::int64_t first = 0; first < image.elements(); first += axes.inner_size()) {
      const T* const row = reinterpret_cast<const T*>(plain_address(input)) + axes.offset_of(first);
      for (std::int64_t index = 0; index < axes.inner_size(); ++index) {
        const auto value = widen<double>(row[index * axes.inner_stride()]);
        if (!(std::abs(value) < 0x1p63) ||
            static_cast<double>(static_cast<std::int64_t>(value)) != value)
          call.check.fail("input has the value ", value, ", but mode 'label' needs whole numbers");
      }
    }
  });
}

void forward(const ConstView& input_view, const Map& map, const View& output_view,
             const PixelOptions& options, const Context& context, std::size_t* measured) {
  PixelCall call(name_for(map), input_view.device, map, is_fortran_ordered(output_view, map),
                 context, measured);
  const Argument input = call.check.input("input", input_view);
  const Dims shape = call.read(input, output_view.shape, options);
  const Image image = as_image(call.orientation.turned(input));
  const PointArray output = as_values(
      call.orientation.turned(call.check.output("output", output_view, shape, call.result_type)));
  if (call.sampling.mode == Mode::label) require_labels(call, input);
  call.route.run([&](Backend& backend) { call.steps(backend).sample(image, output); });
}

void backward(const ConstView& grad_output, const ConstView& input_view, const Map& map,
              const PixelGradients& gradients, const PixelOptions& options, const Context& context,
              std::size_t* measured) {
  PixelCall call(name_for(map), input_view.device, map, is_fortran_ordered(input_view, map),
                 context, measured);
  const Orientation& orientation = call.orientation;
  const Argument input = call.check.input("input", input_view);
  const Argument upstream = call.check.input("grad_output", grad_output);
  call.check.require_shape(upstream, call.read(input, upstream.shape, options));
  call.require_gradients(input);
  call.require_gradients(upstream);
  std::optional<Image> grad_input;
  std::optional<PointArray> grad_positions;
  if (gradients.input)
    grad_input = as_image(orientation.turned(
        call.check.output("grad_input", *gradients.input, input.shape, input.dtype)));
  if (gradients.positions) {
    const Argument array = call.check.output("grad_positions", *gradients.positions, call.positions,
                                             gradients.positions->dtype);
    call.check.require_floating(array);
    grad_positions = orientation.coordinates(array);
  }
  if (!grad_input && !grad_positions) return;
  call.route.run([&](Backend& backend) {
    call.steps(backend).sample_backward(as_values(orientation.turned(upstream)),
                                        as_image(orientation.turned(input)), grad_input,
                                        grad_positions);
  });
}

void transpose(const ConstView& values_view, const Map& map, const View& output_view,
               const PixelOptions& options, const Context& context, std::size_t* measured) {
  PixelCall call("splat", values_view.device, map, false, context, measured);
  Checker& check = call.check;
  const Argument values = check.input("values", values_view);
  call.require_gradients(values);
  // The output stands where sample's input does, and is checked as an output once the rest is
  // known.
  Dims shape =
      call.read({{nullptr, values.dtype, output_view.shape}, "the result"}, values.shape, options);
  call.require_gradients(values);
  Dims whole = output_view.shape;
  whole[0] = shape[0];
  if (!values.shape.empty() && values.shape[0] == 1) shape[0] = 1;
  check.require_shape(values, shape);
  const Image output = as_image(check.output("output", output_view, whole, values.dtype));
  PointArray upstream = as_values(call.orientation.turned(values));
  upstream.batch = whole[0];
  call.route.run(
      [&](Backend& backend) { call.steps(backend).sample_backward(upstream, output, output, {}); });
}

void pull_back(const ConstView& upstream_view, const Map& map, const MatrixGradients& gradients,
               const Context& context, std::size_t* measured) {
  PixelCall call("matrix_backward", upstream_view.device, map, false, context, measured);
  Checker& check = call.check;
  const Argument upstream = check.input("grad_positions", upstream_view);
  const int rank = upstream.shape.size() - 2;
  if (rank < 1 || rank > kMaxSpatialRank)
    check.fail("grad_positions has shape ", upstream.shape,
               ", expected (N, *P, D) with one to three axes in P");
  if (!map.matrix) check.fail("the map has no matrix");
  const auto size = std::span(upstream.shape).subspan(1, rank);
  call.positions = positions_shape(check, map, rank, {}, Dims(size));
  check.require_shape(upstream, call.positions);
  check.require_floating(upstream);
  call.read_map();
  const Dims shape = joined({call.positions[0], rank}, size);
  set_shapes(shape, shape, call.sampling);
  PullBack job{call.orientation.coordinates(upstream)};
  if (gradients.displacement) {
    if (!map.displacement) check.fail("there is no displacement to have a gradient");
    job.displacement = call.orientation.coordinates(
        check.output("grad_displacement", *gradients.displacement, map.displacement->shape,
                     map.displacement->dtype));
  }
  if (gradients.matrix)
    job.matrix = call.orientation.matrix(
        check.output("grad_matrix", *gradients.matrix, map.matrix->shape, map.matrix->dtype));
  call.route.run([&](Backend& backend) { backend.pull_back(call.sampling, job); });
}

// Calls run(&bytes).
template <class Run>
std::size_t measure(const Run& run) {
  std::size_t bytes = 0;
  run(&bytes);
  return bytes;
}

}  // namespace

Dims resample_output_shape(const ConstView& input, const Map& map,
                           const std::optional<Dims>& size) {
  const Checker check(name_for(map));
  const int rank = check_image_shape(check, "input", input.shape);
  return output_shape(check, input.shape,
                      positions_shape(check, map, rank, size, Dims(spatial_axes(input.shape))));
}

void resample(const ConstView& input, const Map& map, const View& output,
              const PixelOptions& options, const Context& context) {
  forward(input, map, output, options, context, nullptr);
}

void resample_backward(const ConstView& grad_output, const ConstView& input, const Map& map,
                       const PixelGradients& gradients, const PixelOptions& options,
                       const Context& context) {
  backward(grad_output, input, map, gradients, options, context, nullptr);
}

void matrix_backward(const ConstView& grad_positions, const Map& map,
                     const MatrixGradients& gradients, const Context& context) {
  pull_back(grad_positions, map, gradients, context, nullptr);
}

void splat(const ConstView& values, const ConstView& points, Indexing indexing, const View& output,
           const PixelOptions& options, const Context& context) {
  transpose(values, {indexing, points}, output, options, context, nullptr);
}

void spline_filter(const ConstView& input_view, const View& output_view, Mode mode, Padding padding,
                   const Context& context) {
  Route route(context, input_view.device, nullptr);
  Checker check("spline_filter", &route);
  const Argument input = check.input("input", input_view);
  check_image_shape(check, "input", input.shape);
  if (!is_spline(mode)) check.fail("mode is '", name_of(mode), "', expected a spline");
  if (!is_periodic(padding) || padding > Padding::wrap)
    check.fail("padding is '", name_of(padding), "', expected reflection, mirror or wrap");
  const Argument output = check.output("output", output_view, input.shape, output_view.dtype);
  if (output.dtype != DType::float32 && output.dtype != DType::float64)
    check.fail<TypeError>("output has type ", output.dtype, ", expected float32 or float64");
  Sampling sampling{.mode = mode, .padding = padding};
  set_shapes(input.shape, input.shape, sampling);
  sampling.float64 = input.dtype == DType::float64 || output.dtype == DType::float64 ||
                     is_wide_integer(input.dtype);
  if (sampling.is_empty()) return;
  route.run([&](Backend& backend) {
    Steps(backend, sampling, true).find_coefficients(as_image(input), as_image(output));
  });
}

std::size_t resample_scratch_bytes(const ConstView& input, const Map& map, const View& output,
                                   const PixelOptions& options, const Context& context) {
  return measure([&](std::size_t* bytes) { forward(input, map, output, options, context, bytes); });
}

std::size_t resample_backward_scratch_bytes(const ConstView& grad_output, const ConstView& input,
                                            const Map& map, const PixelGradients& gradients,
                                            const PixelOptions& options, const Context& context) {
  return measure([&](std::size_t* bytes) {
    backward(grad_output, input, map, gradients, options, context, bytes);
  });
}

std::size_t matrix_backward_scratch_bytes(const ConstView& grad_positions, const Map& map,
                                          const MatrixGradients& gradients,
                                          const Context& context) {
  return measure(
      [&](std::size_t* bytes) { pull_back(grad_positions, map, gradients, context, bytes); });
}

std::size_t splat_scratch_bytes(const ConstView& values, const ConstView& points, Indexing indexing,
                                const View& output, const PixelOptions& options,
                                const Context& context) {
  return measure([&](std::size_t* bytes) {
    transpose(values, {indexing, points}, output, options, context, bytes);
  });
}

}  // namespace gridwarp
