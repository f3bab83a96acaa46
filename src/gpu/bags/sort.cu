// A merge sort in which each key finds its own destination, by searching the runs that it merges
// with.
#include <limits>
#include <utility>

#include "gpu/bags/inspect.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

constexpr int kWays = 4;  // the runs that one step merges

// `run` is a power of two. The searches go side by side, so their waits for memory overlap.
template <class Index>
// NOLINTNEXTLINE(readability-non-const-parameter): it is written, at an index of a template type
GRIDWARP_DEVICE void merge_key(const std::uint64_t* from, std::uint64_t* to, Index count, Index run,
                               Index at) {
  const std::uint64_t key = from[at];
  const Index own = at & -run;
  // The runs that merge start at own ^ (way * run). In each, `last` is the last key that is known
  // to be less than this one, and at first is just before the run.
  Index last[kWays - 1];
  GRIDWARP_UNROLL
  for (int way = 1; way < kWays; ++way) last[way - 1] = (own ^ (way * run)) - 1;
  const auto advance = [&](Index step) GRIDWARP_INLINE_LAMBDA {
    GRIDWARP_UNROLL
    for (Index& known : last) {
      const Index rival = known + step;
      if ((from[lesser<Index>(rival, count - 1)] < key) & (rival < count)) known = rival;
    }
  };
  GRIDWARP_NO_UNROLL
  for (Index step = run / 2; step > 0; step /= 2) advance(step);
  advance(1);  // the steps so far add up to one less than a run
  Index destination = (at & -(kWays * run)) + (at - own);
  GRIDWARP_UNROLL
  for (int way = 1; way < kWays; ++way) destination += last[way - 1] + 1 - (own ^ (way * run));
  to[destination] = key;
}

struct SortRuns {
  static constexpr int kRun = 1024;

  struct Shared {
    std::uint64_t keys[2][kRun];
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    std::uint64_t* const own = keys + thread.block * kRun;
    const auto size = static_cast<int>(lesser<std::int64_t>(kRun, count - thread.block * kRun));
    for (int at = thread.index; at < size; at += kBlockThreads) shared.keys[0][at] = own[at];
    int side = 0;
    for (int run = 1; run < size; run *= kWays, side = 1 - side) {
      __syncthreads();
      for (int at = thread.index; at < size; at += kBlockThreads)
        merge_key(shared.keys[side], shared.keys[1 - side], size, run, at);
    }
    __syncthreads();
    for (int at = thread.index; at < size; at += kBlockThreads) own[at] = shared.keys[side][at];
  }

  std::uint64_t* keys;
  std::int64_t count;
};

template <class Index>
struct MergeRuns {
  static constexpr int kLeastBlocks = 6;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    if (thread.overall() < count)
      merge_key(from, to, count, run, static_cast<Index>(thread.overall()));
  }

  const std::uint64_t* from;
  std::uint64_t* to;
  Index count;
  Index run;
};

}  // namespace

std::uint64_t* sort(Queue& queue, std::uint64_t* keys, std::int64_t count) {
  queue.launch(SortRuns{keys, count}, divide_up(count, SortRuns::kRun));
  auto* spare = queue.take<std::uint64_t>(count > SortRuns::kRun ? count : 0);
  for (std::int64_t run = SortRuns::kRun; run < count; run *= kWays) {
    if (count < std::numeric_limits<int>::max() / kWays) {
      queue.launch_over(MergeRuns<int>{keys, spare, static_cast<int>(count), static_cast<int>(run)},
                        count);
    } else {
      queue.launch_over(MergeRuns<std::int64_t>{keys, spare, count, run}, count);
    }
    std::swap(keys, spare);
  }
  return keys;
}

}  // namespace gridwarp::GRIDWARP_GPU
