#include "fibers.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <vector>

#include "harness.h"

namespace gridwarp::harness {
namespace {

namespace context = boost::context;

constexpr int kEnded = 0;
constexpr std::size_t kStackBytes = 128 << 10;

// One thread of a block, and of every later block.
struct Fiber {
  context::fiber self;
  context::fiber scheduler;
  int stopped_at = kEnded;  // or the line of a barrier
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

}  // namespace

void barrier(int line) { stop(line); }

bool run_block(const std::function<void()>& kernel, unsigned threads, bool reversed) {
  running = &kernel;
  blockDim.x = threads;
  for (;;) {
    const int line = advance(reversed ? threads - 1 : 0);
    bool agree = true;
    for (unsigned step = 1; step < threads; ++step)
      agree = advance(reversed ? threads - 1 - step : step) == line && agree;
    if (agree && line == kEnded) return true;
    if (agree) continue;
    for (unsigned thread = 0; thread < threads; ++thread) {
      while (fibers[thread].stopped_at != kEnded) advance(thread);
    }
    return false;
  }
}

}  // namespace gridwarp::harness
