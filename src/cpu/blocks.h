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
void for_each_group(std::int64_t channels, const Visit& visit) {
  for_each_block(0, channels, kGroupChannels, [&](Run run) { visit(run.first, run.count); });
}

class Blocks {
 public:
  // `point_cost` is roughly the number of elements that one point moves.
  Blocks(std::int64_t items, std::int64_t points, int block_points, std::int64_t point_cost)
      : points_(points),
        block_points_(block_points),
        per_item_(divide_up(points, block_points)),
        count_(items * per_item_) {
    constexpr std::int64_t kTaskCost = 32 << 10;  // some microseconds
    constexpr std::int64_t kGeometryCost = 4;
    const std::int64_t block = std::clamp<std::int64_t>(points, 32, block_points);
    per_task_ = divide_up(kTaskCost, block * (std::min(point_cost, kTaskCost) + kGeometryCost));
  }

  [[nodiscard]] std::int64_t tasks() const { return divide_up(count_, per_task_); }

  // Calls body(item, run, worker) for each block.
  template <class Body>
  void run(const Threads& threads, const Body& body) const {
    threads.parallel_for(tasks(), [&](std::int64_t task, int worker) {
      const std::int64_t first_block = task * per_task_;
      std::int64_t item = first_block / per_item_;
      std::int64_t first = first_block % per_item_ * block_points_;
      for (auto left = std::min(per_task_, count_ - first_block); left > 0; --left) {
        const auto count = static_cast<int>(std::min<std::int64_t>(block_points_, points_ - first));
        body(item, Run{first, count}, worker);
        first += count;
        if (first == points_) {
          first = 0;
          ++item;
        }
      }
    });
  }

 private:
  std::int64_t points_;
  int block_points_;
  std::int64_t per_item_;
  std::int64_t count_;
  std::int64_t per_task_;
};

}  // namespace gridwarp::cpu
