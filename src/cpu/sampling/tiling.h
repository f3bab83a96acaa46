// How scatter divides its work. This depends on the arguments alone, never on the number of
// threads, so every element is always summed in the same order.
//
// A task owns one tile of one item and one group of channels, and sums it in a float64 buffer that
// fits the L2 cache. A small image is one tile; if that leaves too few tasks, its points are cut
// into chunks whose private sums are added in order.
#pragma once

#include <cstdint>

#include "core/sampling.h"
#include "cpu/sampling/taps.h"

namespace gridwarp::cpu {

inline constexpr int kMaxGroupChannels = 8;

// After the pixels of a tile, to take the sums that fall outside it. One for each lane.
inline constexpr int kSparePixels = 16;

struct Tiling {
  // Scattered points are slow to bin, so their image stays whole up to a greater size.
  Tiling(const Sampling& sampling, std::int64_t items, bool is_scattered = false);

  // Tiles are numbered with x fastest.
  [[nodiscard]] Window window_of(const Sampling& sampling, std::int64_t tile) const;

  int group_channels;  // 1, 2, 4 or 8, interleaved in the buffer
  std::int64_t groups;
  PerAxis<std::int64_t> size;     // a power of two, at least 4, on any axis that is cut
  PerAxis<std::int64_t> count{};  // of tiles along each axis
  std::int64_t tiles = 1;
  std::int64_t chunks = 1;  // more than one only if there is one tile

  std::int64_t stacked_items = 1;  // tiny images share a buffer, so that their points share blocks

  PerAxis<std::int64_t> stride{};  // in the buffer
  std::int64_t item_stride;
  std::int64_t spare;  // the offset of the spare pixels
  std::int64_t buffer_size;
};

// The tiles that each point of a block reaches: along each axis, `count` from `first` on, going
// round to 0 after the last. Only axes that are cut are filled in.
template <class Real>
struct TileSpans {
  alignas(kCacheLine) Offset<Real> first[kMaxSpatialRank][kBlockPoints];
  Offset<Real> count[kMaxSpatialRank][kBlockPoints];
  // All of that in one number: the first tile, above two bits for each axis that hold count - 1.
  // It is -1 for a point that reaches none.
  Offset<Real> key[kBlockPoints];
};

inline constexpr int kTileKeyShift = 2 * kMaxSpatialRank;

}  // namespace gridwarp::cpu
