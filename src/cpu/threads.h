// All threading goes through Threads::parallel_for.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>

#include "core/portable.h"
#include "cpu/scratch.h"
#include "gridwarp/context.h"

namespace gridwarp::cpu {

class Threads {
 public:
  explicit Threads(const Context& context);

  // Only the calling thread, for a loop within a task.
  static Threads alone() { return {nullptr, 1}; }

  [[nodiscard]] int count() const { return count_; }

  // How many workers a loop of that many tasks uses, and so how many need scratch.
  [[nodiscard]] int workers_for(std::int64_t tasks) const {
    return static_cast<int>(std::clamp<std::int64_t>(tasks, 1, count_));
  }

  // Calls body(task, worker) once for each task. A worker runs one task at a time, but which ones
  // it gets varies from run to run. An exception is rethrown here once all workers have stopped.
  template <class Body>
  void parallel_for(std::int64_t tasks, const Body& body) const {
    // One thread goes this way too. A second, inlined copy of the body could order the operands of
    // a sum differently, and so give a NaN other bits.
    share_out(tasks, std::cref(body));
  }

 private:
  // Each worker starts on a stretch of its own, which keeps neighbouring tasks, and the first touch
  // of each output page, on one core. It helps with the other stretches afterwards.
  struct alignas(64) Stretch {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  Threads(Executor* executor, int count) : executor_(executor), count_(count) {}

  void share_out(std::int64_t tasks, const std::function<void(std::int64_t, int)>& body) const;

  Executor* executor_;
  int count_;
  Scratch<Stretch> stretches_;  // so that a loop allocates nothing; loops therefore cannot nest
};

}  // namespace gridwarp::cpu
