// Which thread takes which point and which channels.
//
// A block takes a patch of neighbouring points, since those mostly read neighbouring pixels. Each
// point has one or more lanes: threads that take its channels in turn.
#pragma once

#include <algorithm>
#include <bit>

#include "gpu/queue.h"
#include "gpu/sampling/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

inline constexpr int kPatchAxes = 4;  // x, y, z and the item

// What one thread takes: a point, and a share of its channels.
template <class Index>
struct Task {
  Index at[kPatchAxes];
  int lane;
  int point;       // within the patch
  bool is_active;  // patches reach over the edges
  bool is_middle;  // true for one active point of each patch

  [[nodiscard]] GRIDWARP_DEVICE Index item() const { return at[kPatchAxes - 1]; }
};

struct ThreadMapOptions {
  std::int64_t items;
  std::int64_t most_lanes;
  int adjacent_lanes;  // lanes to give a point if its channels are adjacent, or else 1
  bool one_item_per_block = false;
};

template <class Index>
class ThreadMap {
 public:
  ThreadMap() = default;
  ThreadMap(const Sampling& sampling, const ThreadMapOptions& options) {
    const std::array<std::int64_t, kPatchAxes> extent{sampling.point_extent[0],
                                                      sampling.point_extent[1],
                                                      sampling.point_extent[2], options.items};
    const int lanes = choose_lanes(sampling.points * options.items, options);
    lanes_are_adjacent_ = options.adjacent_lanes > 1;
    const auto sides = choose_patch(extent, kBlockThreads / lanes, options.one_item_per_block);
    int points = 1;
    for (int axis = 0; axis < kPatchAxes; ++axis) {
      extent_[axis] = static_cast<Index>(extent[axis]);
      side_[axis] = Divisor<int>(sides[axis]);
      patches_[axis] = Divisor<Index>(divide_up(extent[axis], sides[axis]));
      points *= sides[axis];
      blocks_ *= patches_[axis].value();
    }
    lanes_ = Divisor<int>(lanes);
    points_ = Divisor<int>(points);
  }

  [[nodiscard]] std::int64_t blocks() const { return blocks_; }
  [[nodiscard]] int threads() const { return lanes_.value() * points_.value(); }
  [[nodiscard]] GRIDWARP_PORTABLE int lanes() const { return lanes_.value(); }

  [[nodiscard]] GRIDWARP_DEVICE Task<Index> task_of(const Thread& thread) const {
    Task<Index> task{{}, 0, 0, true, true};
    int rest = thread.index;
    const int first = lanes_are_adjacent_ ? lanes_.split(rest) : points_.split(rest);
    task.lane = lanes_are_adjacent_ ? first : rest;
    task.point = lanes_are_adjacent_ ? rest : first;
    rest = task.point;
    auto block = static_cast<Index>(thread.block);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kPatchAxes; ++axis) {
      const int side = side_[axis].value();
      const Index origin = patches_[axis].split(block) * side;
      task.at[axis] = origin + side_[axis].split(rest);
      task.is_active = task.is_active && task.at[axis] < extent_[axis];
      task.is_middle =
          task.is_middle && task.at[axis] == lesser<Index>(origin + side / 2, extent_[axis] - 1);
    }
    return task;
  }

 private:
  static int choose_lanes(std::int64_t points, const ThreadMapOptions& options) {
    const auto wanted = std::max<std::int64_t>(options.adjacent_lanes, kThreadsToFillAGpu / points);
    const auto most = std::min({wanted, options.most_lanes, std::int64_t{kBlockThreads} / 4});
    return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(most)));
  }

  // As near to a cube as coalescing allows, which wants a long side along x.
  [[nodiscard]] std::array<int, kPatchAxes> choose_patch(
      const std::array<std::int64_t, kPatchAxes>& extent, int points, bool one_item) const {
    const int x_preference = lanes_are_adjacent_ ? 1 : 4;
    std::array<int, kPatchAxes> sides{1, 1, 1, 1};
    const auto volume = [&] { return sides[0] * sides[1] * sides[2]; };
    const auto grown = [&](int axis) {
      return std::min<std::int64_t>(
          {2 * sides[axis], extent[axis], points / (volume() / sides[axis])});
    };
    const auto length = [&](int axis) { return sides[axis] * (axis == 0 ? 1 : x_preference); };
    for (;;) {
      int shortest = -1;
      for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
        if (grown(axis) > sides[axis] && (shortest < 0 || length(axis) < length(shortest)))
          shortest = axis;
      }
      if (shortest < 0) break;
      sides[shortest] = static_cast<int>(grown(shortest));
    }
    if (!one_item)
      sides[3] = static_cast<int>(std::min<std::int64_t>(extent[3], points / volume()));
    return sides;
  }

  Index extent_[kPatchAxes] = {};
  Divisor<int> side_[kPatchAxes];
  Divisor<Index> patches_[kPatchAxes];
  Divisor<int> lanes_;
  Divisor<int> points_;
  std::int64_t blocks_ = 1;
  bool lanes_are_adjacent_ = false;
};

}  // namespace gridwarp::GRIDWARP_GPU
