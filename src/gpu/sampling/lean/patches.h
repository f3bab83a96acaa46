// Which thread of a lean kernel takes which points. A block takes a patch of neighbouring points of
// one item, since those mostly read neighbouring pixels.
#pragma once

#include <algorithm>

#include "core/sampling.h"
#include "gpu/divisor.h"
#include "gpu/queue.h"

namespace gridwarp::GRIDWARP_GPU {

struct PatchPoint {
  int at[kMaxSpatialRank];
  bool is_active;  // a thread beyond the edge repeats another's point, and must not write
};

struct PatchShape {
  PerAxis<int> sides;  // in threads. A side that is too long for the points goes to the others
  int points_per_thread = 1;
};

// A warp along x reads and writes whole cache lines.
template <int kRank>
inline constexpr PerAxis<int> kRowPatch =
    kRank == 2 ? PerAxis<int>{32, 8, 1} : PerAxis<int>{32, 4, 2};

// A patch has kRank axes, and any further axis of the points is cut into slices.
template <int kRank>
class Patches {
 public:
  Patches(const PerAxis<std::int64_t>& extent, std::int64_t items, const PatchShape& shape) {
    // A thread's points are a whole patch apart, along the last axis that is long enough.
    int step_axis = kRank - 1;
    while (step_axis > 0 && extent[step_axis] < 2 * shape.points_per_thread) --step_axis;
    PerAxis<std::int64_t> threads = extent;
    threads[step_axis] = divide_up(extent[step_axis], shape.points_per_thread);
    const PerAxis<int> sides = fitted(shape.sides, threads);
    blocks_ = items;
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
      side_[axis] = Divisor<int>(sides[axis]);
      patches_[axis] = Divisor<int>(divide_up(threads[axis], sides[axis]));
      step_[axis] = axis == step_axis ? sides[axis] : 0;
      pitch_[axis] = sides[axis] * (axis == step_axis ? shape.points_per_thread : 1);
      last_[axis] = static_cast<int>(extent[axis] - 1);
      threads_ *= sides[axis];
      blocks_ *= patches_[axis].value();
    }
  }

  [[nodiscard]] std::int64_t blocks() const { return blocks_; }

  // Whole warps of any width, for `lanes` threads on each point.
  [[nodiscard]] int block_size(int lanes = 1) const {
    return static_cast<int>(divide_up(threads_ * lanes, kWidestWarp) * kWidestWarp);
  }

  // Fills in the points of the thread with that `number` in its patch, and returns their item.
  template <int kCount>
  GRIDWARP_DEVICE int find(std::int64_t block, int number, PatchPoint (&points)[kCount]) const {
    const bool is_needed = number < threads_;
    auto item = static_cast<int>(block);
    int first[kMaxSpatialRank];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
      first[axis] = patches_[axis].split(item) * pitch_[axis];
      if (axis < kRank) first[axis] += axis + 1 < kRank ? side_[axis].split(number) : number;
    }
    GRIDWARP_UNROLL
    for (int which = 0; which < kCount; ++which) {
      points[which].is_active = is_needed;
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
        const int at = first[axis] + (axis < kRank ? which * step_[axis] : 0);
        points[which].at[axis] = axis < kRank ? lesser(at, last_[axis]) : at;
        points[which].is_active = points[which].is_active && points[which].at[axis] == at;
      }
    }
    return item;
  }

  // The number of the thread in the middle of a patch.
  [[nodiscard]] int middle() const {
    int number = 0;
    for (int axis = kRank - 1; axis >= 0; --axis)
      number = number * side_[axis].value() + side_[axis].value() / 2;
    return number;
  }

 private:
  static PerAxis<int> fitted(PerAxis<int> sides, const PerAxis<std::int64_t>& extent) {
    const auto volume = [&] { return sides[0] * sides[1] * sides[2]; };
    const int budget = volume();
    for (int axis = 0; axis < kMaxSpatialRank; ++axis)
      sides[axis] = static_cast<int>(std::min<std::int64_t>(sides[axis], extent[axis]));
    for (int axis = 0; axis < kRank; ++axis) {
      const auto side = std::min<std::int64_t>(budget / (volume() / sides[axis]), extent[axis]);
      // Where the last patch would be mostly idle, all are made alike.
      const std::int64_t patches = divide_up(extent[axis], side);
      const bool is_wasteful = patches * side * 4 > extent[axis] * 5;
      sides[axis] = static_cast<int>(is_wasteful ? divide_up(extent[axis], patches) : side);
    }
    return sides;
  }

  Divisor<int> side_[kMaxSpatialRank];
  Divisor<int> patches_[kMaxSpatialRank];
  int pitch_[kMaxSpatialRank] = {};  // from one patch to the next
  int step_[kMaxSpatialRank] = {};   // from one of a thread's points to the next
  int last_[kMaxSpatialRank] = {};
  int threads_ = 1;
  std::int64_t blocks_ = 0;
};

}  // namespace gridwarp::GRIDWARP_GPU
