// Numbers the runs of sorted keys. Each block counts those that start in its stretch of keys. A
// second launch numbers them, from the total of the blocks before.
#include "gpu/bags/inspect.h"
#include "gpu/warp.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

struct NumberRuns {
  static constexpr int kLeastBlocks = 4;
  static constexpr int kMostBlocks = 1024;  // since each adds up the counts of all before it
  static constexpr int kTeams = kBlockThreads / kLargestTeam;

  struct Shared {
    std::int64_t own_sums[kTeams];  // of each team
    std::int64_t common_sums[kTeams];
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    const std::int64_t first = thread.overall() * keys_per_thread;
    const std::int64_t end = lesser(first + keys_per_thread, sorted.length + 1);
    std::int64_t own = 0;
    for (std::int64_t at = first; at < end; ++at) own += is_boundary(at) ? 1 : 0;
    std::int64_t earlier = 0;
    for (std::int64_t block = thread.index; is_counted && block < thread.block;
         block += kBlockThreads)
      earlier += block_counts[block];
    std::int64_t run = sum_before(thread, own, earlier, shared);
    if (!is_counted) {
      if (thread.index == kBlockThreads - 1) block_counts[thread.block] = run + own;
      return;
    }
    for (std::int64_t at = first; at < end; ++at) {
      if (is_boundary(at)) write(run++, at);
    }
  }

  // The keys with no row come last, and count as one more run even if there are none. Its start is
  // the end of the last true run, and its number is their count.
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t row_at(std::int64_t at) const {
    return at < sorted.length ? sorted.row(at) : sorted.rows;
  }

  [[nodiscard]] GRIDWARP_DEVICE bool is_boundary(std::int64_t at) const {
    return at == 0 || row_at(at) != row_at(at - 1);
  }

  GRIDWARP_DEVICE void write(std::int64_t run, std::int64_t at) const {
    starts[run] = at;
    if (row_at(at) < sorted.rows) {
      if (rows.exists()) rows.set_integer(run, row_at(at));
      return;
    }
    *count = run;
    if (listed_count.exists()) listed_count.set_integer(0, run);
  }

  // The sum of `own` over the threads before this one, and of `common` over all threads.
  GRIDWARP_DEVICE static std::int64_t sum_before(const Thread& thread, std::int64_t own,
                                                 std::int64_t common, Shared& shared) {
    const int lane = thread.index % kLargestTeam;
    const int team = thread.index / kLargestTeam;
    std::int64_t through = own;
    GRIDWARP_UNROLL
    for (int distance = 1; distance < kLargestTeam; distance *= 2) {
      const std::int64_t before = shuffle(through, thread.index - lesser(distance, lane));
      if (lane >= distance) through += before;
    }
    common = sum_over_team(common, thread.index, kLargestTeam);
    if (lane == kLargestTeam - 1)
      shared.own_sums[team] = through, shared.common_sums[team] = common;
    __syncthreads();
    std::int64_t sum = through - own;
    GRIDWARP_UNROLL
    for (int other = 0; other < kTeams; ++other)
      sum += shared.common_sums[other] + (other < team ? shared.own_sums[other] : 0);
    return sum;
  }

  SortedRows sorted;
  std::int64_t keys_per_thread;
  std::int64_t* block_counts;
  std::int64_t* starts;
  std::int64_t* count;
  List rows;
  List listed_count;
  bool is_counted = false;
};

}  // namespace

RowRuns find_runs(Queue& queue, const SortedRows& sorted, const List& rows, const List& count) {
  const std::int64_t keys = sorted.length + 1;
  const std::int64_t keys_per_thread = divide_up(keys, NumberRuns::kMostBlocks * kBlockThreads);
  const std::int64_t blocks = divide_up(keys, keys_per_thread * kBlockThreads);
  NumberRuns kernel{sorted,
                    keys_per_thread,
                    queue.take<std::int64_t>(blocks),
                    queue.take<std::int64_t>(std::min(sorted.length, sorted.rows) + 1),
                    queue.take<std::int64_t>(1),
                    rows,
                    count};
  queue.launch(kernel, blocks - 1);  // no block needs the count of the last
  kernel.is_counted = true;
  queue.launch(kernel, blocks);
  return {kernel.starts, kernel.count};
}

}  // namespace gridwarp::GRIDWARP_GPU
