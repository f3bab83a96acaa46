// Checks grid_sample's arguments, and turns them into a Sampling for a back end.
#include "gridwarp/grid_sample.h"

#include <cmath>
#include <optional>
#include <vector>

#include "api/checks.h"
#include "core/element.h"
#include "core/sampling.h"

namespace gridwarp {
namespace {

// Twice this, plus a few pixels, is still exact in the float64 geometry.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 48;

PointArray as_point_array(const Argument& argument, int channel_axis) {
  PointArray array{argument.placed,   argument.dtype,      size_of(argument.dtype),
                   argument.shape[0], argument.strides[0], argument.strides[channel_axis]};
  for (int axis = 1; axis < argument.shape.size(); ++axis) {
    if (axis != channel_axis) array.points.append(argument.shape[axis], argument.strides[axis]);
  }
  return array;
}

PointArray as_values(const Argument& argument) { return as_point_array(argument, 1); }

PointArray as_coordinates(const Argument& argument) {
  return as_point_array(argument, argument.shape.size() - 1);
}

Image as_image(const Argument& argument) {
  Image image{as_values(argument)};
  const int last = argument.shape.size() - 1;
  for (int axis = 0; axis < last - 1; ++axis) image.stride[axis] = argument.strides[last - axis];
  return image;
}

Dims output_shape(const Checker& check, const Dims& input, const Dims& grid) {
  const int rank = input.size() - 2;
  if (rank < 1 || rank > kMaxSpatialRank) {
    check.fail("input has shape ", input, ", expected (N, C) and one to three spatial axes");
  }
  if (grid.size() != input.size()) {
    check.fail("grid has shape ", grid, ", expected ", input.size(), " axes like input ", input);
  }
  if (grid[rank + 1] != rank) {
    check.fail("grid has shape ", grid, ", expected a last axis of ", rank, " for input ", input);
  }
  if (input[0] != grid[0] && input[0] != 1 && grid[0] != 1) {
    check.fail("input has a batch of ", input[0], " but grid has a batch of ", grid[0]);
  }
  Dims shape{input[0] == 1 ? grid[0] : input[0], input[1]};
  for (int axis = 0; axis < rank; ++axis) {
    if (input[axis + 2] == 0) check.fail("input has shape ", input, ", with an empty spatial axis");
    if (input[axis + 2] > kMaxExtent) check.fail("input has shape ", input, ", which overflows");
    shape.push_back(grid[axis + 1]);
  }
  check.element_count("the output", shape);
  return shape;
}

void require_interpolable(const Checker& check, const Argument& argument, std::string_view use) {
  if (!is_interpolable(argument.dtype)) {
    check.fail<TypeError>(argument.name, " has type ", argument.dtype, ", but ", use,
                          " needs a floating type, uint8, int16 or uint16");
  }
}

void check_options(const Checker& check, const Argument& input, const GridSampleOptions& options) {
  if (options.mode > Mode::cubic) check.fail("unknown mode ", static_cast<int>(options.mode));
  if (options.padding > Padding::wrap) {
    check.fail("unknown padding ", static_cast<int>(options.padding));
  }
  if (options.mode != Mode::nearest) require_interpolable(check, input, "any mode but nearest");
  const auto fills =
      options.channel_fill.empty() ? std::span(&options.fill, 1) : options.channel_fill;
  if (!options.channel_fill.empty() && std::ssize(fills) != input.shape[1]) {
    check.fail("fill has ", fills.size(), " values but input has ", input.shape[1], " channels");
  }
  for (const double fill : fills) {
    if (!std::isfinite(fill) && !is_floating(input.dtype)) {
      check.fail("fill is ", fill, ", which input's type ", input.dtype, " cannot hold");
    }
  }
}

// The arguments that forward and backward share.
class Call {
 public:
  Call(std::string_view name, const ConstView& input_view, const ConstView& grid_view,
       std::span<const ConstView> directions, const GridSampleOptions& options,
       const Context& context, std::size_t* measured = nullptr)
      : route(context, input_view.device, measured),
        check(name, &route),
        input(check.input("input", input_view)),
        grid(check.input("grid", grid_view)),
        shape(output_shape(check, input.shape, grid.shape)) {
    check.require_floating(grid);
    check_options(check, input, options);
    if (directions.size() > kMaxDirections) {
      check.fail("directions has ", directions.size(), " arrays, the most is ", kMaxDirections);
    }
    for (const ConstView& view : directions) {
      const Argument direction = check.input("direction", view);
      check.require_floating(input);
      check.require_floating(direction);
      check.require_shape(direction, grid.shape);
      directions_.push_back(as_coordinates(direction));
    }
    describe(options);
  }

  Route route;
  Checker check;
  Argument input;
  Argument grid;
  Dims shape;
  Sampling sampling;

 private:
  void describe(const GridSampleOptions& options) {
    sampling.rank = shape.size() - 2;
    sampling.mode = options.mode;
    const bool about_centres = options.padding == Padding::reflection && options.align_corners;
    sampling.padding = about_centres ? Padding::mirror : options.padding;
    sampling.batch = shape[0];
    sampling.channels = shape[1];
    sampling.points = 1;
    for (int axis = 0; axis < sampling.rank; ++axis) {
      const std::int64_t extent = input.shape[sampling.rank + 1 - axis];
      sampling.point_extent[axis] = shape[sampling.rank + 1 - axis];
      sampling.points *= sampling.point_extent[axis];
      sampling.extent[axis] = extent;
      sampling.scale[axis] = static_cast<double>(options.align_corners ? extent - 1 : extent) / 2;
    }
    sampling.shift = options.align_corners ? 0 : -0.5;
    sampling.coordinates = as_coordinates(grid);
    sampling.float64 = input.dtype == DType::float64 || grid.dtype == DType::float64;
    sampling.directions = directions_;
    if (options.padding == Padding::zeros) {
      sampling.fill = options.fill;
      sampling.channel_fill = options.channel_fill;
    }
  }

  std::vector<PointArray> directions_;
};

void forward(Call&& call, const View& output) {
  const Argument checked = call.check.output("output", output, call.shape, call.input.dtype);
  const auto work = [&](Backend& backend) {
    backend.sample(call.sampling, as_image(call.input), as_values(checked));
  };
  call.route.run(std::cref(work));
}

void backward(Call&& call, const ConstView& grad_output, const GridSampleGradients& gradients) {
  Checker& check = call.check;
  const Argument upstream = check.input("grad_output", grad_output);
  check.require_shape(upstream, call.shape);
  require_interpolable(check, call.input, "a gradient");
  require_interpolable(check, upstream, "a gradient");
  std::optional<Image> grad_input;
  std::optional<PointArray> grad_grid;
  if (gradients.input) {
    grad_input =
        as_image(check.output("grad_input", *gradients.input, call.input.shape, call.input.dtype));
  }
  if (gradients.grid) {
    grad_grid = as_coordinates(
        check.output("grad_grid", *gradients.grid, call.grid.shape, call.grid.dtype));
  }
  if (!grad_input && !grad_grid) return;
  const auto work = [&](Backend& backend) {
    backend.sample_backward(call.sampling, as_values(upstream), as_image(call.input), grad_input,
                            grad_grid);
  };
  call.route.run(std::cref(work));
}

}  // namespace

Dims grid_sample_output_shape(const ConstView& input, const ConstView& grid) {
  const Checker check("grid_sample");
  check.element_count("input", input.shape);
  check.element_count("grid", grid.shape);
  return output_shape(check, input.shape, grid.shape);
}

void grid_sample(const ConstView& input, const ConstView& grid, const View& output,
                 const GridSampleOptions& options, const Context& context) {
  forward(Call("grid_sample", input, grid, {}, options, context), output);
}

void grid_sample_backward(const ConstView& grad_output, const ConstView& input,
                          const ConstView& grid, const GridSampleGradients& gradients,
                          const GridSampleOptions& options, const Context& context) {
  backward(Call("grid_sample_backward", input, grid, {}, options, context), grad_output, gradients);
}

void grid_sample_derivative(const ConstView& input, const ConstView& grid,
                            std::span<const ConstView> directions, const View& output,
                            const GridSampleOptions& options, const Context& context) {
  forward(Call("grid_sample_derivative", input, grid, directions, options, context), output);
}

void grid_sample_derivative_backward(const ConstView& grad_output, const ConstView& input,
                                     const ConstView& grid, std::span<const ConstView> directions,
                                     const GridSampleGradients& gradients,
                                     const GridSampleOptions& options, const Context& context) {
  backward(Call("grid_sample_derivative_backward", input, grid, directions, options, context),
           grad_output, gradients);
}

std::size_t grid_sample_scratch_bytes(const ConstView& input, const ConstView& grid,
                                      const View& output, const GridSampleOptions& options,
                                      const Context& context) {
  return grid_sample_derivative_scratch_bytes(input, grid, {}, output, options, context);
}

std::size_t grid_sample_backward_scratch_bytes(const ConstView& grad_output, const ConstView& input,
                                               const ConstView& grid,
                                               const GridSampleGradients& gradients,
                                               const GridSampleOptions& options,
                                               const Context& context) {
  return grid_sample_derivative_backward_scratch_bytes(grad_output, input, grid, {}, gradients,
                                                       options, context);
}

std::size_t grid_sample_derivative_scratch_bytes(const ConstView& input, const ConstView& grid,
                                                 std::span<const ConstView> directions,
                                                 const View& output,
                                                 const GridSampleOptions& options,
                                                 const Context& context) {
  std::size_t bytes = 0;
  forward(Call("grid_sample", input, grid, directions, options, context, &bytes), output);
  return bytes;
}

std::size_t grid_sample_derivative_backward_scratch_bytes(
    const ConstView& grad_output, const ConstView& input, const ConstView& grid,
    std::span<const ConstView> directions, const GridSampleGradients& gradients,
    const GridSampleOptions& options, const Context& context) {
  std::size_t bytes = 0;
  backward(Call("grid_sample_backward", input, grid, directions, options, context, &bytes),
           grad_output, gradients);
  return bytes;
}

}  // namespace gridwarp
