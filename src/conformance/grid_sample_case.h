#pragma once

#include <cstdint>
#include <vector>

#include "conformance/array.h"
#include "conformance/cases.h"
#include "conformance/random.h"
#include "gridwarp/grid_sample.h"

namespace gridwarp::conformance {

enum class GridKind : std::uint8_t {
  smooth,     // near the identity, so that most vectors of points are interior
  scattered,  // across the image and a little beyond
  far,        // several periods away
  ties,       // on whole and half pixels
  hostile,    // scattered, with NaN, infinities and huge values
};

enum class FillKind : std::uint8_t { zero, scalar, per_channel };

struct GridSampleCase {
  [[nodiscard]] Failures run(std::span<const Target> usual) const;

  std::uint64_t seed = 0;
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
  DType data_type = DType::float32;
  DType grid_type = DType::float32;
  Dims input_shape{};
  Dims grid_shape{};
  Layout input_layout = Layout::contiguous;   // and its gradient's
  Layout grid_layout = Layout::contiguous;    // and its gradient's
  Layout output_layout = Layout::contiguous;  // and its gradient's
  GridKind grid_kind = GridKind::scattered;
  FillKind fill_kind = FillKind::zero;
  bool non_finite_data = false;
  int directions = 0;
};

double data_value(DType dtype, bool non_finite, Random& random);

double largest_finite(const ConstView& view);

// A fixed_point_step() for every channel of an input gradient.
double step_of(const ConstView& upstream, const Dims& input_shape,
               std::span<const ConstView> directions, DType summed);

std::vector<Case> grid_sample_cases();
std::vector<Case> pixel_cases();

// More of the calls that most programs make, for which back ends have kernels of their own.
std::vector<Case> common_grid_sample_cases();
std::vector<Case> common_pixel_cases();

}  // namespace gridwarp::conformance
