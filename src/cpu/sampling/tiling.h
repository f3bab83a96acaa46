// An image cut into tiles, and the bins by which points are put in the order of the tiles.
//
// The taps of a point are in at most two tiles on each axis: its first, and the next, which after
// the last is tile 0. Tiles are numbered with x fastest, and a point's bin is
//
//   first tile << 3 | crosses z << 2 | crosses y << 1 | crosses x
//
// Points with no tap inside have the first bin of one more tile, which has no pixels.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/sampling/taps.h"

namespace gridwarp::cpu {

inline constexpr int kBinsPerTile = 1 << kMaxSpatialRank;

struct Tiling {
  [[nodiscard]] std::int64_t tiles() const { return count[0] * count[1] * count[2]; }
  [[nodiscard]] std::int64_t bins() const { return (tiles() + 1) * kBinsPerTile; }

  // The last tile of an axis goes on to the end, and is at least as long as the filter.
  [[nodiscard]] Window window_of(const Sampling& sampling, std::int64_t tile) const {
    Window window{.size = sampling.extent};
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
      if (count[axis] == 1) continue;
      const std::int64_t index = tile % count[axis];
      tile /= count[axis];
      window.origin[axis] = index << shift[axis];
      window.size[axis] = index + 1 < count[axis] ? std::int64_t{1} << shift[axis]
                                                  : sampling.extent[axis] - window.origin[axis];
    }
    return window;
  }

  [[nodiscard]] PerAxis<std::int64_t> greatest_size(const Sampling& sampling) const {
    PerAxis<std::int64_t> size = window_of(sampling, 0).size;
    const Window last = window_of(sampling, tiles() - 1);
    for (int axis = 0; axis < kMaxSpatialRank; ++axis)
      size[axis] = std::max(size[axis], last.size[axis]);
    return size;
  }

  // Calls visit(bin) for the bins of other tiles whose points cross into this one.
  template <class Visit>
  void for_each_guest_bin(std::int64_t tile, const Visit& visit) const {
    for (int from = 1; from < kBinsPerTile;
         ++from) {  // the axes on which they start a tile earlier
      std::int64_t neighbour = tile;
      bool exists = true;
      for (std::int64_t axis = 0, stride = 1; axis < kMaxSpatialRank; stride *= count[axis++]) {
        if ((from >> axis & 1) == 0) continue;
        exists = exists && count[axis] > 1;
        neighbour += (tile / stride % count[axis] == 0 ? count[axis] - 1 : -1) * stride;
      }
      for (int crossing = from; crossing < kBinsPerTile && exists; ++crossing) {
        if ((crossing & from) == from) visit(neighbour * kBinsPerTile + crossing);
      }
    }
  }

  PerAxis<std::int64_t> count{1, 1, 1};
  PerAxis<int> shift{};  // a tile has 2^shift pixels on an axis that is cut
};

}  // namespace gridwarp::cpu
