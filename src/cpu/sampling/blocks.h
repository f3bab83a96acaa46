// Cuts the points of a batch into blocks, and shares the blocks among threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/rows.h"
#include "cpu/threads.h"

namespace gridwarp::cpu {

// Calls visit(run) for each block of the points [first, end).
template <class Visit>
void for_each_block(std::int64_t first, std::int64_t end, int block_points, const Visit& visit) {
  for (; first < end; first += block_points) {
    visit(Run{first, static_cast<int>(std::min<std::int64_t>(block_points, end - first))});
  }
}

// Calls visit(first channel, count) for each group of channels.
template <class Visit>
void for_each_group(std::int64_t channels, const Visit& visit, int group = kGroupChannels) {
  for_each_block(0, channels, group, [&](Run run) { visit(run.first, run.count); });
}

// The points of several items, laid end to end.
struct PointRange {
  std::int64_t item_points;
  int block_points;
  bool run_on;  // whether a block may go on into the next item

  // Calls visit(item, run) for each block of [first, end).
  template <class Visit>
  void for_each_block(std::int64_t first, std::int64_t end, const Visit& visit) const {
    std::int64_t item = first / item_points;
    std::int64_t point = first % item_points;
    while (first < end) {
      std::int64_t count = std::min<std::int64_t>(block_points, end - first);
      if (!run_on) count = std::min(count, item_points - point);
      visit(item, Run{point, static_cast<int>(count)});
      first += count;
      for (point += count; point >= item_points; point -= item_points) ++item;
    }
  }
};

class Blocks {
 public:
  // `point_cost` is roughly the number of elements that one point moves.
  Blocks(std::int64_t items, const PointRange& range, std::int64_t point_cost)
      : range_(range),
        points_(items * range.item_points),
        stretch_(range.run_on ? points_ : range.item_points),
        per_stretch_(divide_up(stretch_, range.block_points)),
        count_(range.run_on ? per_stretch_ : items * per_stretch_) {
    constexpr std::int64_t kTaskCost = 32 << 10;  // some microseconds
    constexpr std::int64_t kGeometryCost = 4;
    const std::int64_t block = std::clamp<std::int64_t>(stretch_, 32, range.block_points);
    per_task_ = divide_up(kTaskCost, block * (std::min(point_cost, kTaskCost) + kGeometryCost));
  }

  [[nodiscard]] std::int64_t tasks() const { return divide_up(count_, per_task_); }

  // Calls body(item, run, worker) for each block.
  template <class Body>
  void run(const Threads& threads, const Body& body) const {
    threads.parallel_for(tasks(), [&](std::int64_t task, int worker) {
      range_.for_each_block(start_of(task), start_of(task + 1),
                            [&](std::int64_t item, const Run& run) { body(item, run, worker); });
    });
  }

 private:
  [[nodiscard]] std::int64_t start_of(std::int64_t task) const {
    const std::int64_t block = task * per_task_;
    if (block >= count_) return points_;
    return block / per_stretch_ * stretch_ + block % per_stretch_ * range_.block_points;
  }

  PointRange range_;
  std::int64_t points_;
  std::int64_t stretch_;  // the points that no block crosses the end of
  std::int64_t per_stretch_;
  std::int64_t count_;
  std::int64_t per_task_;
};

}  // namespace gridwarp::cpu
