// Checks grid_sample's arguments, and turns them into a Sampling for a back end.
#include "gridwarp/grid_sample.h"

#include <optional>
#include <vector>

#include "api/sampling.h"

namespace gridwarp {
namespace {

Dims sampled_shape(const Checker& check, const Dims& input, const Dims& grid) {
  const int rank = check_image_shape(check, "input", input);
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
  for (int axis = 0; axis < rank; ++axis) shape.push_back(grid[axis + 1]);
  check.element_count("the output", shape);
  return shape;
}

// The arguments that forward and backward share.
class GridCall {
 public:
  GridCall(std::string_view name, const ConstView& input_view, const ConstView& grid_view,
           std::span<const ConstView> directions, const GridSampleOptions& options,
           const Context& context, std::size_t* measured = nullptr)
      : route(context, input_view.device, measured),
        check(name, &route),
        input(check.input("input", input_view)),
        grid(check.input("grid", grid_view)),
        shape(sampled_shape(check, input.shape, grid.shape)) {
    check.require_floating(grid);
    set_options(check, input, input.dtype, options, sampling);
    for (const Argument& direction : check_directions(check, input, directions, grid.shape))
      directions_.push_back(as_coordinates(direction));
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
    set_shapes(input.shape, shape, sampling);
    for (int axis = 0; axis < sampling.rank; ++axis) {
      const std::int64_t extent = sampling.extent[axis];
      sampling.scale[axis] = static_cast<double>(options.align_corners ? extent - 1 : extent) / 2;
    }
    sampling.shift = options.align_corners ? 0 : -0.5;
    sampling.coordinates = as_coordinates(grid);
    sampling.float64 = input.dtype == DType::float64 || grid.dtype == DType::float64;
    sampling.directions = directions_;
  }

  std::vector<PointArray> directions_;
};

void forward(GridCall&& call, const View& output) {
  const Argument checked = call.check.output("output", output, call.shape, call.input.dtype);
  const auto work = [&](Backend& backend) {
    backend.sample(call.sampling, as_image(call.input), as_values(checked));
  };
  call.route.run(std::cref(work));
}

void backward(GridCall&& call, const ConstView& grad_output, const GridSampleGradients& gradients) {
  Checker& check = call.check;
  const Argument upstream = check.input("grad_output", grad_output);
  check.require_shape(upstream, call.shape);
  require_common_type(check, call.input, "a gradient");
  require_common_type(check, upstream, "a gradient");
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
  check.element_count("grid", grid.shape);
  return sampled_shape(check, input.shape, grid.shape);
}

void grid_sample(const ConstView& input, const ConstView& grid, const View& output,
                 const GridSampleOptions& options, const Context& context) {
  forward(GridCall("grid_sample", input, grid, {}, options, context), output);
}

void grid_sample_backward(const ConstView& grad_output, const ConstView& input,
                          const ConstView& grid, const GridSampleGradients& gradients,
                          const GridSampleOptions& options, const Context& context) {
  backward(GridCall("grid_sample_backward", input, grid, {}, options, context), grad_output,
           gradients);
}

void grid_sample_derivative(const ConstView& input, const ConstView& grid,
                            std::span<const ConstView> directions, const View& output,
                            const GridSampleOptions& options, const Context& context) {
  forward(GridCall("grid_sample_derivative", input, grid, directions, options, context), output);
}

void grid_sample_derivative_backward(const ConstView& grad_output, const ConstView& input,
                                     const ConstView& grid, std::span<const ConstView> directions,
                                     const GridSampleGradients& gradients,
                                     const GridSampleOptions& options, const Context& context) {
  backward(GridCall("grid_sample_derivative_backward", input, grid, directions, options, context),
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
  forward(GridCall("grid_sample", input, grid, directions, options, context, &bytes), output);
  return bytes;
}

std::size_t grid_sample_derivative_backward_scratch_bytes(
    const ConstView& grad_output, const ConstView& input, const ConstView& grid,
    std::span<const ConstView> directions, const GridSampleGradients& gradients,
    const GridSampleOptions& options, const Context& context) {
  std::size_t bytes = 0;
  backward(GridCall("grid_sample_backward", input, grid, directions, options, context, &bytes),
           grad_output, gradients);
  return bytes;
}

}  // namespace gridwarp
