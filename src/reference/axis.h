// The reference's view of one coordinate on one axis.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "gridwarp/pixels.h"

namespace gridwarp::reference {

inline constexpr std::int64_t kOutside = -1;

// Of the coordinates: a grid's, whose positions have that precision, or pixels.
enum class Units : std::uint8_t { grid_float32, grid_float64, pixels };

// The options that only the pixel functions have.
struct PixelRules {
  Cutoff cutoff = Cutoff::none;
  bool prefilter = false;
};

struct Weight {
  double value = 0;
  double size = 0;  // what its rounding error is in proportion to
};

class AxisSample {
 public:
  AxisSample(double coordinate, std::int64_t extent, const GridSampleOptions& options, Units units,
             const PixelRules& rules = {});

  // The weight of a tap, differentiated `order` times by the position.
  [[nodiscard]] double weight(std::size_t tap, int order) const;
  [[nodiscard]] double size_of_weight(std::size_t tap, int order) const;

  Mode mode;
  std::vector<std::int64_t> pixels;  // or kOutside
  double fraction = 0;
  double gain = 0;  // d position / d coordinate, after any fold
  bool is_cut_off = false;

 private:
  using Derivatives = std::array<Weight, kMaxDirections + 2>;

  void weigh_spline(double position, double n, Padding padding, bool prefilter, bool avoids_fill);

  std::vector<Derivatives> spline_weights_;  // for each of `pixels`
};

}  // namespace gridwarp::reference
