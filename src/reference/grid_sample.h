// grid_sample as plain float64 loops, written from its definition in docs/grid_sample.md.
// It shares no arithmetic with the back ends, and expects arguments that they accept.
#pragma once

#include <span>

#include "gridwarp/grid_sample.h"
#include "reference/axis.h"
#include "reference/tensor.h"

namespace gridwarp::reference {

struct GridSampleResults {
  Sums output;
  Sums grad_input;
  Sums grad_grid;
};

GridSampleResults grid_sample(const ConstView& input, const ConstView& grid,
                              const ConstView& grad_output, const GridSampleOptions& options,
                              std::span<const ConstView> directions = {});

// The same, for coordinates in any units. `grid` may have any number of axes of points.
GridSampleResults sample_in(Units units, const Tensor& input, const Tensor& grid,
                            const Tensor& upstream, const GridSampleOptions& options,
                            const std::vector<Tensor>& directions, const PixelRules& rules = {});

}  // namespace gridwarp::reference
