// The pixel functions as plain float64 loops, written from their definition in docs/pixels.md.
#pragma once

#include "gridwarp/pixels.h"
#include "reference/grid_sample.h"

namespace gridwarp::reference {

// Its grad_grid is the gradient of the positions. `options` must name the mode.
GridSampleResults resample(const ConstView& input, const Map& map, const ConstView& grad_output,
                           const PixelOptions& options);

struct MatrixResults {
  Sums grad_displacement;
  Sums grad_matrix;
};

MatrixResults matrix_backward(const ConstView& grad_positions, const Map& map);

}  // namespace gridwarp::reference
