// What geometry works out for a block of points, and the movers then use for every channel.
//
//   Positions -> Taps -> Boxes     for the quick reader
//                     -> Corners   for the general reader, and for scatter
//
// With F = sum of weight * pixel * value over corners and channels, the three movers are the
// partial derivatives of F: gather by the value, slope by the position, and scatter by the pixel.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>

#include "core/sampling.h"
#include "cpu/rows.h"

namespace gridwarp::cpu {

inline constexpr int kMaxCorners = power(kMaxTaps, kMaxSpatialRank);

// Under a smooth map, later lines of the output read about this many rows further on. Rotated or
// rippled reads are not a stream that hardware can follow, so the readers prefetch them.
inline constexpr int kRowsAhead = 3;
// In a volume, those rows were read a layer of the output ago. The ones that must come from memory
// are about this many layers further on.
inline constexpr int kLayersAhead = 2;

// Offsets are as wide as the arithmetic, so arrays too large for 32 bits run in float64.
template <class Real>
using Offset = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

// The coordinates of a block, by axis.
template <class Real>
struct Coordinates {
  Rows<Real> rows;
  bool is_interleaved;  // the rows are then adjacent, and each point's are `rank` further on
};

// By axis, the pixel at or below each position and the distance from there. Kept apart, these stay
// exact far from the origin. Nearest has no fraction: the pixel functions round it away, and a
// grid's stays in `whole`. A point beyond the cutoff has a whole of NaN.
template <class Real>
struct alignas(kCacheLine) Positions {
  Row<Real> whole[kMaxSpatialRank];
  Row<Real> fraction[kMaxSpatialRank];
  int points;

  // The matrix of the item that came last, since reading it costs as much as several vectors do.
  const std::byte* matrix_at = nullptr;
  std::variant<std::monostate, Projection<1>, Projection<2>, Projection<3>> matrix;
  bool fits_fixed_point = false;  // see MatrixLine
};

// Whether Positions are found, cut off and moved before they are located. Others go straight to
// taps: those of linear and cubic are within any cutoff wherever they are interior.
inline bool adjusts_positions(const Sampling& sampling) {
  return sampling.excerpt != nullptr || sampling.margin != 0 || is_spline(sampling.mode) ||
         (sampling.cutoff != Cutoff::none && sampling.mode == Mode::nearest);
}

// How one vector of points lies in the image.
enum class Region : std::uint8_t {
  interior,  // all taps are inside, and no boundary rule applies
  edge,
  outside,  // no tap is inside
};

// Some points of a block, or some vectors by their first points.
struct PointList {
  [[nodiscard]] const std::int16_t* begin() const { return points; }
  [[nodiscard]] const std::int16_t* end() const { return points + count; }

  Row<std::int16_t> points;
  int count;
};

// Its fractions are those after the boundary rule, which the weights are a function of.
template <class Real>
struct Taps : Positions<Real> {
  // By axis and tap. An interior vector has tap 0 alone, and the others follow it. A pixel beyond
  // the image stands for the fill value. Those of an outside vector have no meaning.
  alignas(kCacheLine) Row<Offset<Real>> pixel[kMaxSpatialRank][kMaxTaps];
  Row<Real> gain[kMaxSpatialRank];   // d fraction / d position, 1, -1 or 0; for edges
  Row<Real> covered;                 // 1 if any corner is inside, or else 0; not for the interior
  Row<Offset<Real>> later_items;     // how many items after the block's first a point is in
  Region regions[kLongBlockPoints];  // of each vector
  PointList edges;
  PointList outsides;
  bool has_later_items;
};

// Whether a tap outside adds anything to a sample, even if only the sign of a zero.
inline bool has_fill_value(const Sampling& sampling) {
  return !sampling.channel_fill.empty() || sampling.fill != 0 || std::signbit(sampling.fill);
}

// Linear weights cost less to work out from a fraction than to store and load.
constexpr bool stores_weights(int taps) { return taps > Linear::kTaps; }

// A box is the block of adjacent pixels that one point reads. At an edge, the box is moved into the
// image and the weights within the box. A point whose taps fit no box has a weight of NaN.
template <class Real>
struct alignas(kCacheLine) Boxes {
  // An image has one layer, of weight 1. A volume overwrites it.
  Boxes() {
    std::fill_n(weight[0][2][0], kRowStride<Real>, 1);
    std::fill_n(weight[1][2][0], kRowStride<Real>, 0);
  }

  Row<Offset<Real>> offset;  // of the box's first pixel
  // By order of derivative, axis and pixel of the box, as BoxLayout orders the last two. Only
  // edges have them, unless stores_weights().
  Row<Real> weight[2][kMaxSpatialRank][kMaxTaps];
  // These are for edges, if has_fill_value().
  Row<Real> fill_weight;
  Row<Real> reads_fill;  // 1 or 0
  // For nearest, which has no weights: the points that read the fill value, in order.
  PointList filled;
};

// One vector of points, with a row for each corner: one tap on each axis, x varying fastest.
template <class Real>
struct Corners {
  static constexpr int kLanes = kCacheLine / sizeof(Real);  // of the widest vector

  // Corner k of a lane is step_of(k) + offsets_of(k)[lane]. See Window for one outside.
  [[nodiscard]] std::int64_t step_of(int corner) const { return all_inside ? step[corner] : 0; }
  [[nodiscard]] const Offset<Real>* offsets_of(int corner) const {
    return offset[all_inside ? 0 : corner];
  }

  alignas(kCacheLine) Real weight[kMaxCorners][kLanes];
  Offset<Real> offset[kMaxCorners][kLanes];
  Offset<Real> inside[kMaxCorners][kLanes];  // 1 or 0; not set if all_inside
  std::int64_t step[kMaxCorners];
  int count;
  bool all_inside;
};

// The part of an image that is in memory. Taps beyond it count as outside.
struct Window {
  PerAxis<std::int64_t> origin{};
  PerAxis<std::int64_t> size{};
  PerAxis<std::int64_t> stride{};
  std::int64_t item_stride = 0;
  std::int64_t spare_step = 0;  // a corner outside has this offset, times the number of its lane
};

inline Window whole_image(const Sampling& sampling, const Image& image) {
  return {.size = sampling.extent, .stride = image.stride, .item_stride = image.array.batch_stride};
}

// The sums of a tile, in one slab of channels.
template <class Sum>
struct TileView {
  const Window& window;
  Sum* sums;
  int channels;
  std::int64_t channel_stride;
};

// One set of rows for each direction, with one row for each axis.
template <class Real>
using Directions = std::span<const Rows<Real>>;

// A block of points that has been located.
template <class Real>
struct Block {
  const Sampling& sampling;
  const Taps<Real>& taps;
  Directions<Real> directions;
};

// The box reader takes a row of a box in one piece, so its pixels must be close on some axis.
inline constexpr int kMaxPixelStep = 4;

// The other filters are splines, which nearly always read the planes that their prefilter wrote.
constexpr bool reads_pictures(int taps) { return taps == Linear::kTaps || taps == Cubic::kTaps; }
constexpr int most_pixel_step(int taps) { return reads_pictures(taps) ? kMaxPixelStep : 1; }

// The box reader starts with the axis on which pixels are closest, and goes upward in memory there.
struct BoxLayout {
  BoxLayout(const Sampling& sampling, const Image& image) : window(whole_image(sampling, image)) {
    for (int axis = 1; axis < sampling.rank; ++axis) {
      if (std::abs(image.stride[axis]) < std::abs(image.stride[first_axis])) first_axis = axis;
    }
  }

  // From the image's number for an axis to the reader's, and back.
  [[nodiscard]] int swapped(int axis) const {
    return axis == 0 ? first_axis : axis == first_axis ? 0 : axis;
  }
  [[nodiscard]] std::int64_t stride(int own_axis) const { return window.stride[swapped(own_axis)]; }
  [[nodiscard]] bool is_flipped(int axis) const {
    return axis == first_axis && window.stride[axis] < 0;
  }

  Window window;
  int first_axis = 0;
};

// Asks geometry for boxes too. With neither flag, interior vectors get boxes alone.
template <class Real>
struct BoxRequest {
  const BoxLayout& layout;
  bool with_slopes;
  bool with_taps;
  Boxes<Real>& boxes;
};

// A group or a slab of channels of one item of an image, for reading.
template <class Real>
struct Planes {
  Slice slice;
  const BoxLayout& layout;
  const Real* fill;      // one for each channel of the slice
  const std::byte* end;  // of the memory that may be read
};

// Whether the box reader takes data of that type. Slopes of integers are too rare for more code.
constexpr bool has_box_reader(DType data, DType real, int taps, bool is_slope) {
  if (!reads_pictures(taps)) return data == real;
  if (!is_floating(data)) return is_common_type(data) && !is_slope;
  return real == DType::float32 ? data != DType::float64 : data >= DType::float32;
}

}  // namespace gridwarp::cpu
