#include "fibers.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <span>
#include <vector>

namespace gridwarp::harness {
namespace {

namespace context = boost::context;

// Where a fiber has stopped, if not at the line of a barrier.
constexpr int kEnded = 0;
constexpr int kAtShuffle = -1;
constexpr int kAtWarpVote = -2;
constexpr int kAtBlockVote = -3;
constexpr int kApart = -4;  // of several fibers

constexpr std::size_t kStackBytes = 128 << 10;

// One thread of a block, and of every later block.
struct Fiber {
  context::fiber self;
  context::fiber scheduler;
  int stopped_at = kEnded;
  std::uint32_t given = 0;  // to a shuffle or a vote
  std::uint32_t taken = 0;
  unsigned sender = 0;
};

// Never destroyed, which would unwind each fiber with an exception.
std::vector<Fiber>& fibers = *new std::vector<Fiber>(1024);
const std::function<void()>* running = nullptr;

void stop(int where) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.stopped_at = where;
  fiber.scheduler = std::move(fiber.scheduler).resume();
}

context::fiber serve(context::fiber&& scheduler) {
  fibers[threadIdx.x].scheduler = std::move(scheduler);
  for (;;) {
    (*running)();
    stop(kEnded);
  }
}

int advance(unsigned thread) {
  threadIdx.x = thread;
  Fiber& fiber = fibers[thread];
  if (!fiber.self)
    fiber.self = {std::allocator_arg, context::protected_fixedsize_stack(kStackBytes), serve};
  fiber.self = std::move(fiber.self).resume();
  return fiber.stopped_at;
}

std::uint32_t exchange(int operation, std::uint32_t word) {
  fibers[threadIdx.x].given = word;
  stop(operation);
  return fibers[threadIdx.x].taken;
}

void count_votes(std::span<Fiber> voters) {
  const bool any = std::ranges::any_of(voters, &Fiber::given);
  for (Fiber& fiber : voters) fiber.taken = any ? 1 : 0;
}

// Calls run(index) for each index below `count`. Returns where they have all stopped.
template <class Run>
int run_each(unsigned count, bool reversed, const Run& run) {
  int where = run(reversed ? count - 1 : 0);
  for (unsigned step = 1; step < count; ++step)
    where = run(reversed ? count - 1 - step : step) == where ? where : kApart;
  return where;
}

// Runs it to its next barrier. As on a GPU, a shuffle heeds only the low bits of its sender.
int run_warp(unsigned first, unsigned lanes, const Schedule& schedule) {
  const std::span warp(&fibers[first], lanes);
  for (;;) {
    const int where = run_each(lanes, schedule.reverse_threads,
                               [&](unsigned lane) { return advance(first + lane); });
    if (where != kAtShuffle && where != kAtWarpVote) return where;
    if (lanes < schedule.warp_size) return kApart;
    if (where == kAtWarpVote) {
      count_votes(warp);
    } else {
      for (Fiber& fiber : warp) fiber.taken = warp[fiber.sender & (lanes - 1)].given;
    }
  }
}

}  // namespace

void barrier(int line) { stop(line); }
bool any_in_block(bool condition) { return exchange(kAtBlockVote, condition ? 1 : 0) != 0; }
bool any_in_warp(bool condition) { return exchange(kAtWarpVote, condition ? 1 : 0) != 0; }

std::uint32_t shuffle_word(std::uint32_t word, int thread) {
  fibers[threadIdx.x].sender = thread;
  return exchange(kAtShuffle, word);
}

bool run_block(const std::function<void()>& kernel, unsigned threads, const Schedule& schedule) {
  running = &kernel;
  blockDim.x = threads;
  const unsigned width = schedule.warp_size;
  for (;;) {
    const int where =
        run_each((threads + width - 1) / width, schedule.reverse_threads, [&](unsigned warp) {
          return run_warp(warp * width, std::min(width, threads - warp * width), schedule);
        });
    if (where == kEnded) return true;
    if (where == kAtBlockVote) count_votes(std::span(fibers).first(threads));
    if (where != kApart) continue;
    for (unsigned thread = 0; thread < threads; ++thread) {
      for (fibers[thread].taken = 0; fibers[thread].stopped_at != kEnded;) advance(thread);
    }
    return false;
  }
}

}  // namespace gridwarp::harness
