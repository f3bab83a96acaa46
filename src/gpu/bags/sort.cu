// A merge sort in which each key finds its own place, by a search of the run that it merges with.
#include <utility>

#include "gpu/bags/survey.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// `run` is a power of two.
GRIDWARP_DEVICE void merge_key(const std::uint64_t* from, std::uint64_t* to, std::int64_t count,
                               std::int64_t run, std::int64_t at) {
  const std::uint64_t key = from[at];
  const std::int64_t own = at & -run;
  const std::int64_t other = own ^ run;
  const std::int64_t before = first_not(other, lesser(other + run, count),
                                        [&](std::int64_t rival) { return from[rival] < key; });
  to[lesser(own, other) + (at - own) + (before - other)] = key;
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
    for (int run = 1; run < size; run *= 2, side = 1 - side) {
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

struct MergeRuns {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    if (thread.overall() < count) merge_key(from, to, count, run, thread.overall());
  }

  const std::uint64_t* from;
  std::uint64_t* to;
  std::int64_t count;
  std::int64_t run;
};

}  // namespace

std::uint64_t* sort(Queue& queue, std::uint64_t* keys, std::int64_t count) {
  queue.launch(SortRuns{keys, count}, divide_up(count, SortRuns::kRun));
  auto* spare = queue.take<std::uint64_t>(count > SortRuns::kRun ? count : 0);
  for (std::int64_t run = SortRuns::kRun; run < count; run *= 2) {
    queue.launch_over(MergeRuns{keys, spare, count, run}, count);
    std::swap(keys, spare);
  }
  return keys;
}

}  // namespace gridwarp::GRIDWARP_GPU
