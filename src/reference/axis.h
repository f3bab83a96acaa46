// The reference's view of one coordinate on one axis.
#pragma once

#include <cstdint>
#include <vector>

#include "gridwarp/grid_sample.h"

namespace gridwarp::reference {

inline constexpr std::int64_t kOutside = -1;

// Of the coordinates: a grid's, whose positions have that precision, or pixels.
enum class Units : std::uint8_t { grid_float32, grid_float64, pixels };

struct AxisSample {
  AxisSample(double coordinate, std::int64_t extent, const GridSampleOptions& options, Units units);

  // The weight of a tap, differentiated `order` times by the position.
  [[nodiscard]] double weight(std::size_t tap, int order) const;

  Mode mode;
  std::vector<std::int64_t> pixels;  // or kOutside
  double fraction = 0;
  double gain = 0;  // d position / d coordinate, after any fold
};

}  // namespace gridwarp::reference
