// Reads an image or volume at the positions in a grid. docs/grid_sample.md defines the results.
//
//   input   (N, C, *S)   one to three spatial axes
//   grid    (N, *P, D)   P has D axes; grid[..., 0] is x, in [-1, 1], and indexes the last axis
//   output  (N, C, *P)   of the input's type
//
// Either input or grid may have a batch of 1, which is broadcast.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "gridwarp/context.h"
#include "gridwarp/export.h"
#include "gridwarp/view.h"

namespace gridwarp {

enum class Mode : std::uint8_t {
  nearest,
  linear,
  cubic,
  // The rest are for the functions in pixels.h alone.
  label,
  spline2,  // the B-spline of that degree
  spline3,
  spline4,
  spline5,
};

enum class Padding : std::uint8_t {
  zeros,       // the fill value
  border,      // the edge pixel
  reflection,  // mirrored about the outer edge; with align_corners, the same as mirror
  mirror,      // mirrored about the centre of the edge pixel
  wrap,        // periodic
};

// These also take the other spellings ("bilinear", "constant", ...), and throw ArgumentError.
GRIDWARP_API Mode parse_mode(std::string_view name);
GRIDWARP_API Padding parse_padding(std::string_view name);
GRIDWARP_API std::string_view name_of(Mode mode);
GRIDWARP_API std::string_view name_of(Padding padding);

// Fields are only ever added at the end.
struct GridSampleOptions {
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
  double fill = 0;                         // the value outside, under Padding::zeros
  std::span<const double> channel_fill{};  // if not empty, one value per channel in place of fill
};

// Each has the shape and type of its argument, and is overwritten. An absent one is not computed.
struct GridSampleGradients {
  std::optional<View> input{};
  std::optional<View> grid{};
};

// Checks input and grid against each other, and returns the shape of the output.
GRIDWARP_API Dims grid_sample_output_shape(const ConstView& input, const ConstView& grid);

GRIDWARP_API void grid_sample(const ConstView& input, const ConstView& grid, const View& output,
                              const GridSampleOptions& options = {}, const Context& context = {});

GRIDWARP_API void grid_sample_backward(const ConstView& grad_output, const ConstView& input,
                                       const ConstView& grid, const GridSampleGradients& gradients,
                                       const GridSampleOptions& options = {},
                                       const Context& context = {});

// Higher derivatives. A direction is shaped like the grid.
inline constexpr int kMaxDirections = 4;

// The derivative of grid_sample with respect to the grid, taken once along each direction. With no
// direction it is grid_sample; with one, the forward-mode derivative.
GRIDWARP_API void grid_sample_derivative(const ConstView& input, const ConstView& grid,
                                         std::span<const ConstView> directions, const View& output,
                                         const GridSampleOptions& options = {},
                                         const Context& context = {});

// The gradients of grid_sample_derivative. The gradient for one of the directions is the grid
// gradient of the same call without that direction.
GRIDWARP_API void grid_sample_derivative_backward(const ConstView& grad_output,
                                                  const ConstView& input, const ConstView& grid,
                                                  std::span<const ConstView> directions,
                                                  const GridSampleGradients& gradients,
                                                  const GridSampleOptions& options = {},
                                                  const Context& context = {});

// The size of Context::scratch for a call with these arguments. It is 0 for host arrays.
GRIDWARP_API std::size_t grid_sample_scratch_bytes(const ConstView& input, const ConstView& grid,
                                                   const View& output,
                                                   const GridSampleOptions& options = {},
                                                   const Context& context = {});
GRIDWARP_API std::size_t grid_sample_backward_scratch_bytes(const ConstView& grad_output,
                                                            const ConstView& input,
                                                            const ConstView& grid,
                                                            const GridSampleGradients& gradients,
                                                            const GridSampleOptions& options = {},
                                                            const Context& context = {});
GRIDWARP_API std::size_t grid_sample_derivative_scratch_bytes(
    const ConstView& input, const ConstView& grid, std::span<const ConstView> directions,
    const View& output, const GridSampleOptions& options = {}, const Context& context = {});
GRIDWARP_API std::size_t grid_sample_derivative_backward_scratch_bytes(
    const ConstView& grad_output, const ConstView& input, const ConstView& grid,
    std::span<const ConstView> directions, const GridSampleGradients& gradients,
    const GridSampleOptions& options = {}, const Context& context = {});

}  // namespace gridwarp
