// A checked sampling call, in the form that back ends take. Spatial axes are numbered from x.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "core/filter.h"
#include "core/point_array.h"
#include "core/projection.h"
#include "gridwarp/pixels.h"

namespace gridwarp {

inline constexpr int kMaxSpatialRank = 3;

template <class T>
using PerAxis = std::array<T, kMaxSpatialRank>;

// The array that is sampled, or its gradient.
struct Image {
  PointArray array{};
  PerAxis<std::int64_t> stride{};
};

// For an array whose points are evenly spaced.
inline Image dense_image(const PointArray& array, const PerAxis<std::int64_t>& extent) {
  const std::int64_t step = array.points.inner_stride();
  return {array, {step, step * extent[0], step * extent[0] * extent[1]}};
}

// What a position is made from. The last two then go through the matrix, if there is one.
enum class Origin : std::uint8_t {
  grid,          // (coordinate + 1) * scale + shift
  points,        // the coordinate
  displacement,  // the point's own index + the coordinate
  index,         // the point's own index; there are no coordinates
};

struct Excerpt;

struct Sampling {
  static constexpr std::int64_t kMaxExtent32 = 1 << 20;
  int rank = 0;
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;  // reflection is always about the outer edge here
  std::int64_t batch = 0;
  std::int64_t channels = 0;
  std::int64_t points = 0;  // in one item of the batch
  PerAxis<std::int64_t> extent{1, 1, 1};
  PerAxis<std::int64_t> point_extent{1, 1, 1};  // the shape of the points

  Origin source = Origin::grid;
  PointArray coordinates{};  // its batch is that of the positions, which may be the matrix's
  std::optional<MatrixArray> matrix{};
  PerAxis<double> scale{};
  double shift = 0;
  bool float64 = false;  // the precision of positions, and the least precision of sums

  // These are about the caller's whole array. The image may be an excerpt of that, or have margins.
  PerAxis<std::int64_t> whole_extent{1, 1, 1};
  Cutoff cutoff = Cutoff::none;
  int margin = 0;  // the pixel of the image that is that array's pixel 0, on each axis

  // The weights are differentiated once along each of these.
  std::span<const PointArray> directions{};

  double fill = 0;
  std::span<const double> channel_fill{};
  // In the pixel functions, an outside tap of weight 0 adds nothing. This is set where that needs
  // care: a fill value is not finite, and 0 times it would be NaN.
  bool avoids_fill = false;

  // For a part of a warp, on the CPU: where its points start, and what its image is cut from.
  PerAxis<std::int64_t> point_origin{};
  const Excerpt* excerpt = nullptr;

  [[nodiscard]] double fill_of(std::int64_t channel) const {
    return channel_fill.empty() ? fill : channel_fill[channel];
  }
  [[nodiscard]] bool is_empty() const { return batch == 0 || channels == 0 || points == 0; }
  [[nodiscard]] std::int64_t pixels() const { return extent[0] * extent[1] * extent[2]; }
  [[nodiscard]] int taps_per_axis() const {
    return visit_filter(mode, [](auto filter) { return filter.kTaps; });
  }
  [[nodiscard]] int corners() const { return power(taps_per_axis(), rank); }
  [[nodiscard]] bool is_warp() const { return source >= Origin::displacement; }
  [[nodiscard]] bool has_own_pixels() const { return source == Origin::index && !matrix; }
  [[nodiscard]] bool rounds_half_up() const {
    return mode == Mode::nearest && source != Origin::grid;
  }

  // The weights are polynomials, so a derivative of high enough order is zero.
  [[nodiscard]] bool vanishes(int further_orders) const {
    return std::ssize(directions) + further_orders > std::int64_t{rank} * (taps_per_axis() - 1);
  }

  // Whether float32 is precise enough for positions, and holds every pixel index exactly.
  [[nodiscard]] bool suits_float32() const {
    return !float64 && std::max({extent[0], extent[1], extent[2]}) <= kMaxExtent32 &&
           (!is_warp() ||
            std::max({point_extent[0], point_extent[1], point_extent[2]}) <= kMaxExtent32);
  }
};

// The arrays of matrix_backward. Its Sampling has the positions' batch, and no image.
struct PullBack {
  PointArray grad_positions{};
  std::optional<PointArray> displacement{};
  std::optional<MatrixArray> matrix{};
};

}  // namespace gridwarp
