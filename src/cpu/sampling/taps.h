// What geometry works out for a block of points, and the movers then use for every channel.
//
// A corner is one tap on each axis; x varies fastest. With F = sum of weight * pixel * value over
// corners and channels, the three movers are the partial derivatives of F: gather by the value,
// dot by the weight, and scatter by the pixel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/sampling.h"
#include "cpu/rows.h"

namespace gridwarp::cpu {

inline constexpr int kMaxCorners = 64;
inline constexpr int kCornerSlots = 2048;
inline constexpr int kLoadBytes = 16;  // of a row of a box, however few of them are used

// Offsets are as wide as the arithmetic, so arrays too large for 32 bits run in float64.
template <class Real>
using Offset = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

// Modes with many corners take fewer points at a time, so that a block stays in the L1 cache.
inline int block_points(const Sampling& sampling) {
  return std::min(kBlockPoints, kCornerSlots / sampling.corners());
}

// The part of an image that is in memory. Taps beyond it count as outside.
struct Window {
  PerAxis<std::int64_t> origin{};
  PerAxis<std::int64_t> size{};
  PerAxis<std::int64_t> stride{};
  std::int64_t item_stride = 0;  // for points that run on into later items
};

// Whether a row of taps can be one load. That is longer than the row, and reaches toward the other
// rows to stay within the array, so they must go upward in memory.
inline bool has_adjacent_rows(const Window& window, int rank) {
  return window.stride[0] == 1 && std::min(window.stride[1], window.stride[rank - 1]) >= 2;
}

// How one vector of points lies in the window.
enum class Reach : std::uint8_t {
  interior,  // all taps are inside, and no boundary rule applies
  edge,
  outside,  // no tap is inside
};

// The kernels that read boxes see to the edges themselves.
enum class Edges : std::uint8_t { located, only_marked };

// Arrays with a slot per corner hold one vector of points after another, each corner by corner:
// lane l of the vector that starts at point p has corner k in slot p * corners + k * lanes + l.
template <class Real>
struct Taps {
  alignas(kCacheLine) Real weight[kCornerSlots];
  // Interior vectors fill in corner 0 alone, and corner k is step[k] beyond it.
  // Outside corners have offset 0, which is safe to read.
  Offset<Real> offset[kCornerSlots];
  Real inside[kCornerSlots];   // 1 or 0; not set for interior vectors
  Real covered[kBlockPoints];  // whether any corner is inside; not set for interior vectors
  Real fraction[kMaxSpatialRank][kBlockPoints];
  Real gain[kMaxSpatialRank][kBlockPoints];  // d fraction / d coordinate; not set for interior
  Reach reach[kBlockPoints];                 // at the first point of each vector

  std::int64_t step[kMaxCorners];
  // Under a smooth map, later lines of the output read the pixels this far beyond a point's offset.
  // Rotated or rippled reads are not a stream that hardware can follow.
  std::int64_t ahead;
  PerAxis<std::uintptr_t> next_coordinates;  // a guess at the next block's, as addresses of rows
  int points;
  int rank;
  int corners;
  int taps_per_axis;
  bool all_interior;
  bool differentiated;  // if so, the weights sum to 0 rather than 1
};

// The address to prefetch for a point, less the point's own offset.
template <class Real>
std::uintptr_t rows_ahead(const Taps<Real>& taps, const void* plane, int element_size) {
  return reinterpret_cast<std::uintptr_t>(plane) + taps.ahead * element_size;
}

// Pixel positions of a block of points. A warp keeps a whole number of pixels apart in `base`, so
// that the fraction stays exact.
template <class Real>
struct Positions {
  static constexpr int kRoom =
      kBlockPoints + kCacheLine / sizeof(Real);  // for a vector that runs over
  alignas(kCacheLine) Real along[kMaxSpatialRank][kRoom];
  Real base[kMaxSpatialRank][kRoom];
  Offset<Real> item_offset[kBlockPoints];  // from the block's first item; only if has_later_items
  bool has_base;
  bool has_later_items;
  int points;
};

// A block whose edges are only marked.
template <class Real>
struct Cells {
  const Sampling& sampling;
  const Window& window;
  const Positions<Real>& positions;
  const Taps<Real>& taps;
};

// Some channels of one item of an image, for reading.
template <class Real>
struct Source {
  Slice slice;
  const Real* fill;  // one per channel of the slice
};

// The values that a block scatters.
template <class Real>
struct Addends {
  Rows<Real> rows;
  int channels;
  std::uintptr_t upcoming;  // a guess at a later block's
  std::int64_t upcoming_stride;
};

// One item of an interleaved image of up to 4 channels, and where a block of its output goes.
struct Picture {
  const std::byte* pixels;
  std::int64_t last_offset;  // the greatest of any of its elements
  int channels;
  const float* fill;
  std::byte* output;  // dense and interleaved
};

// Room for the taps of one channel, as they are in memory and as Real.
template <class Real>
struct Fetched {
  alignas(kCacheLine) Real values[kCornerSlots];
  std::byte raw[kCornerSlots * sizeof(Real)];
};

}  // namespace gridwarp::cpu
