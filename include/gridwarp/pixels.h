// Sampling in pixel units, with no grid to build. docs/pixels.md defines the results.
//
//   input         (N, C, *S)   one to three spatial axes
//   points        (N, *P, D)   P has any rank
//   displacement  (N, *P, D)   P has D axes
//   matrix        (N, D, D + 1) or (N, D + 1, D + 1), or without N
//   output        (N, C, *P)
//
// A batch of 1 is broadcast. For another layout, such as HWC, give the views strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "gridwarp/context.h"
#include "gridwarp/export.h"
#include "gridwarp/grid_sample.h"
#include "gridwarp/view.h"

namespace gridwarp {

// The order of a point's coordinates. It has no default, since a wrong guess is silent.
enum class Indexing : std::uint8_t {
  xy = 1,  // the last axis first
  ij = 2,  // array order
};

// A position beyond it, on any axis of n pixels, gives the fill value and no gradient.
enum class Cutoff : std::uint8_t {
  none,
  center,  // [0, n - 1] is within
  edge,    // [-0.5, n - 0.5) is within
};

// These throw ArgumentError.
GRIDWARP_API Indexing parse_indexing(std::string_view name);
GRIDWARP_API Cutoff parse_cutoff(std::string_view name);

// Where each element p of the output is read: at points[p], or else at
// matrix @ (p + displacement[p]), where either of those two may be absent.
struct Map {
  Indexing indexing;
  std::optional<ConstView> points{};
  std::optional<ConstView> displacement{};
  std::optional<ConstView> matrix{};
  // As in grid_sample_derivative, the result is differentiated once along each of these. They are
  // changes of the positions, and have the shape of their gradient.
  std::span<const ConstView> directions{};
};

// Fields are only ever added at the end.
struct PixelOptions {
  std::optional<Mode> mode{};  // absent: linear, but an error for integer data
  Padding padding = Padding::zeros;
  double fill = 0;
  std::span<const double> channel_fill{};
  Cutoff cutoff = Cutoff::none;
  bool prefilter = true;         // if not, a spline takes the input as its coefficients
  std::optional<DType> dtype{};  // of the output of resample(); absent: the input's
};

// Each is overwritten. An absent one is not computed.
struct PixelGradients {
  std::optional<View> input{};
  // (N, *P, D), of a floating type, where N is 1 if the map's is. With no matrix, this is the
  // gradient of the points or the displacement. With one, give it to matrix_backward().
  std::optional<View> positions{};
};

struct MatrixGradients {
  std::optional<View> displacement{};
  std::optional<View> matrix{};
};

// Checks the shapes, and returns the output's. `size` is P, where no array has it: by default S.
GRIDWARP_API Dims resample_output_shape(const ConstView& input, const Map& map,
                                        const std::optional<Dims>& size = {});

GRIDWARP_API void resample(const ConstView& input, const Map& map, const View& output,
                           const PixelOptions& options = {}, const Context& context = {});

GRIDWARP_API void resample_backward(const ConstView& grad_output, const ConstView& input,
                                    const Map& map, const PixelGradients& gradients,
                                    const PixelOptions& options = {}, const Context& context = {});

// Takes the gradient of the positions back through the map's matrix.
GRIDWARP_API void matrix_backward(const ConstView& grad_positions, const Map& map,
                                  const MatrixGradients& gradients, const Context& context = {});

inline void sample(const ConstView& input, const ConstView& points, Indexing indexing,
                   const View& output, const PixelOptions& options = {},
                   const Context& context = {}) {
  resample(input, {indexing, points}, output, options, context);
}

inline void warp(const ConstView& input, const std::optional<ConstView>& displacement,
                 const std::optional<ConstView>& matrix, Indexing indexing, const View& output,
                 const PixelOptions& options = {}, const Context& context = {}) {
  resample(input, {indexing, {}, displacement, matrix}, output, options, context);
}

// The transpose of sample(): adds `values`, (N, C, *P), into a zeroed `output`, (N, C, *S).
GRIDWARP_API void splat(const ConstView& values, const ConstView& points, Indexing indexing,
                        const View& output, const PixelOptions& options = {},
                        const Context& context = {});

// Writes the coefficients of the spline through `input`, for calls that have no prefilter. `output`
// is float32 or float64. The padding must be periodic: under the others, coefficients go on beyond
// the array. It takes no scratch.
GRIDWARP_API void spline_filter(const ConstView& input, const View& output, Mode mode,
                                Padding padding, const Context& context = {});

// The size of Context::scratch for a call with these arguments. It is 0 for host arrays.
GRIDWARP_API std::size_t resample_scratch_bytes(const ConstView& input, const Map& map,
                                                const View& output,
                                                const PixelOptions& options = {},
                                                const Context& context = {});
GRIDWARP_API std::size_t resample_backward_scratch_bytes(const ConstView& grad_output,
                                                         const ConstView& input, const Map& map,
                                                         const PixelGradients& gradients,
                                                         const PixelOptions& options = {},
                                                         const Context& context = {});
GRIDWARP_API std::size_t matrix_backward_scratch_bytes(const ConstView& grad_positions,
                                                       const Map& map,
                                                       const MatrixGradients& gradients,
                                                       const Context& context = {});
GRIDWARP_API std::size_t splat_scratch_bytes(const ConstView& values, const ConstView& points,
                                             Indexing indexing, const View& output,
                                             const PixelOptions& options = {},
                                             const Context& context = {});

}  // namespace gridwarp
