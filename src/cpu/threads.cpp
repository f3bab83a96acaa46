#include "cpu/threads.h"

#include <atomic>
#include <cfenv>
#include <exception>
#include <thread>
#include <vector>

#include "cpu/process.h"

namespace gridwarp::cpu {
namespace {

void run_on_own_threads([[maybe_unused]] int team, int workers,
                        const std::function<void(int)>& work) {
#ifdef _OPENMP
// Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel for num_threads(team) schedule(static, 1)
  for (int worker = 0; worker < workers; ++worker) work(worker);
#else
  std::vector<std::thread> helpers;
  try {
    for (int worker = 1; worker < workers; ++worker) helpers.emplace_back(work, worker);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others take over its tasks
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
#endif
}

int thread_count(const Executor* executor) {
  if (executor != nullptr) return std::max(executor->concurrency(), 1);
  // The parent's OpenMP threads do not exist in a forked child, and libgomp would wait for them.
  return is_forked_child() ? 1 : get_num_threads();
}

}  // namespace

Threads::Threads(const Context& context)
    : executor_(context.executor),
      count_(thread_count(context.executor)),
      stretches_(count_ > 1 ? Scratch<Stretch>(count_) : Scratch<Stretch>()) {}

void Threads::share_out(std::int64_t tasks,
                        const std::function<void(std::int64_t, int)>& body) const {
  const int workers = workers_for(tasks);
  if (workers == 1) {
    for (std::int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  Stretch* const stretches = stretches_.data();
  for (int worker = 0; worker < workers; ++worker) {
    stretches[worker].next = tasks * worker / workers;
    stretches[worker].end = tasks * (worker + 1) / workers;
  }
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  // Workers take the caller's rounding and flush-to-zero modes, or results would vary with them.
  std::fenv_t callers_modes;
  std::fegetenv(&callers_modes);

  const auto work = [&](int worker) {
    std::fenv_t own_modes;
    std::fegetenv(&own_modes);
    std::fesetenv(&callers_modes);
    try {
      for (int step = 0; step < workers; ++step) {
        Stretch& stretch = stretches[(worker + step) % workers];
        for (auto task = stretch.next++; task < stretch.end && !failed; task = stretch.next++) {
          body(task, worker);
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    std::fesetenv(&own_modes);
  };
  if (executor_ != nullptr) {
    executor_->run(workers, std::cref(work));
  } else {
    run_on_own_threads(count_, workers, std::cref(work));
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gridwarp::cpu
