// The order of the tiles, for one batch of the points that read one image. It is stable, and
// depends on the coordinates alone.
#pragma once

#include <cstdint>

#include "cpu/counting_sort.h"
#include "cpu/machine.h"
#include "cpu/sampling/blocks.h"
#include "cpu/sampling/locator.h"
#include "cpu/sampling/schedule.h"

namespace gridwarp::cpu {

// Under Order::runs, the elements of the sort are runs of consecutive points with the same bin, so
// a smooth map takes next to no time or room. Under Order::sorted they are points.
class PointOrder {
 public:
  PointOrder(const Schedule& schedule, const Threads& threads);

  // Takes the blocks [first, end) of a wave.
  template <class Real>
  void sort(const Call& wave, std::int64_t first, std::int64_t end, const Machine& machine,
            Worker<Real>* workers);

  // For each point of the batch, its index in a sorted copy.
  [[nodiscard]] const std::uint32_t* ranks() const { return bins_.data(); }

  // Calls visit(item, run) for each run of a bin. They are runs of the sorted copy, if there is
  // one.
  template <class Visit>
  void for_each_run(std::int64_t bin, const Visit& visit) const {
    const std::int64_t first = sort_.start_of(bin);
    const std::int64_t end = sort_.start_of(bin + 1);
    if (!has_runs_)
      return for_each_block(first, end, kBlockPoints, [&](const Run& run) { visit(0, run); });
    for (const PackedRun& run : std::span(&sorted_runs_[first], end - first)) {
      const std::int64_t block = first_block_ + run.start / kBlockPoints;
      const std::int64_t item = block < item_blocks_ ? 0 : block / item_blocks_;
      visit(item, Run{(block - item * item_blocks_) * kBlockPoints + run.start % kBlockPoints,
                      run.count});
    }
  }

  // Its own, and those that cross into it.
  [[nodiscard]] std::int64_t points_in(std::int64_t tile) const;

 private:
  struct PackedRun {
    std::uint32_t
        start;  // kBlockPoints * its block within the batch + its first point within the block
    int count;
  };

  // The elements that one chunk of the sort has.
  struct Chunk {
    std::int64_t first;
    std::int64_t end;
  };

  const Tiling& tiling_;
  bool has_runs_;
  CountingSort sort_;
  Scratch<Chunk> chunks_;
  Scratch<std::uint32_t> bins_;  // of each element. Those of points turn into their ranks
  Scratch<PackedRun> runs_;
  Scratch<PackedRun> sorted_runs_;
  std::int64_t first_block_ = 0;
  std::int64_t item_blocks_ = 0;
};

// Estimated from a few blocks of the first item. See ShareOfJumps.
template <class Real>
double share_of_jumps(const Call& call, const Tiling& tiling, const Machine& machine);

}  // namespace gridwarp::cpu
