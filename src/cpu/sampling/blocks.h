// Cuts the points of a batch into blocks, and shares the blocks among threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/rows.h"
#include "cpu/threads.h"

namespace gridwarp::cpu {

// In elements moved. It takes some microseconds, and less is not worth a task of its own.
inline constexpr std::int64_t kTaskCost = 32 << 10;

// Calls visit(run) for each block of the points [first, end).
template <class Visit>
void for_each_block(std::int64_t first, std::int64_t end, int block_points, const Visit& visit) {
  for (; first < end; first += block_points) {
    visit(Run{first, static_cast<int>(std::min<std::int64_t>(block_points, end - first))});
  }
}

// Calls visit(slice) for each group or slab, of `most` channels, among the channels [first, end).
template <class Visit>
void for_each_slice(const PointArray& array, std::int64_t item, std::int64_t first,
                    std::int64_t end, int most, const Visit& visit) {
  for_each_block(first, end, most,
                 [&](Run run) { visit(Slice{array, item, run.first, run.count}); });
}

// Items with few points form stacks, within which a block goes on from one item into the next.
class Blocks {
 public:
  // `point_cost` is roughly the number of elements that one point moves.
  Blocks(std::int64_t items, std::int64_t item_points, std::int64_t point_cost,
         int block_points = kBlockPoints, std::int64_t stack = 1)
      : items_(items),
        item_points_(item_points),
        block_points_(block_points),
        stack_(stack),
        per_stack_(divide_up(stack * item_points, block_points)),
        count_(divide_up(items, stack) * per_stack_) {
    constexpr std::int64_t kGeometryCost = 4;
    const std::int64_t block = std::clamp<std::int64_t>(stack * item_points, 32, block_points);
    per_task_ = divide_up(kTaskCost, block * (std::min(point_cost, kTaskCost) + kGeometryCost));
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::int64_t tasks() const { return divide_up(count_, per_task_); }

  // Calls visit(the stack's first item, run) for the blocks [first, end).
  template <class Visit>
  void for_each(std::int64_t first, std::int64_t end, const Visit& visit) const {
    if (first == end) return;
    for (std::int64_t item = first / per_stack_ * stack_, block = first % per_stack_; first < end;
         item += stack_, block = 0) {
      const std::int64_t blocks = std::min(per_stack_ - block, end - first);
      const std::int64_t points = std::min(stack_, items_ - item) * item_points_;
      for_each_block(block * block_points_, std::min((block + blocks) * block_points_, points),
                     block_points_, [&](const Run& run) { visit(item, run); });
      first += blocks;
    }
  }

  // Calls body(item, run, worker) for each block, in parallel.
  template <class Body>
  void run(const Threads& threads, const Body& body) const {
    threads.parallel_for(tasks(), [&](std::int64_t task, int worker) {
      for_each(task * per_task_, std::min((task + 1) * per_task_, count_),
               [&](std::int64_t item, const Run& run) { body(item, run, worker); });
    });
  }

 private:
  std::int64_t items_;
  std::int64_t item_points_;
  int block_points_;
  std::int64_t stack_;
  std::int64_t per_stack_;
  std::int64_t count_;
  std::int64_t per_task_;
};

}  // namespace gridwarp::cpu
