// For each tile of a scatter, the points that reach it, in their original order.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/machine.h"

namespace gridwarp::cpu {

// Consecutive points with the same tiles are stored as one run, so a smooth grid takes next to no
// room, and a scattered one 4 bytes for each tile that a point reaches.
class Bins {
 public:
  template <class Real>
  static Bins sort(const Sampling& sampling, const Tiling& tiling, const Machine& machine);

  // Calls visit(run) for each run of one item that reaches the tile.
  template <class Visit>
  void for_each_run(std::int64_t item, std::int64_t tile, const Visit& visit) const {
    const Segment* const segments = &segments_[is_shared_ ? 0 : item * segments_per_item_];
    for (std::int64_t index = 0; index < segments_per_item_; ++index) {
      const Segment& segment = segments[index];
      for (auto at = segment.starts[tile], end = segment.starts[tile + 1]; at < end; ++at) {
        const PackedRun run = segment.runs[at];
        visit(Run{index * segment_points_ + (run >> kCountBits),
                  static_cast<int>(run % kBlockPoints) + 1});
      }
    }
  }

 private:
  // The first point within its segment, above count - 1.
  using PackedRun = std::uint32_t;
  static constexpr int kCountBits = 8;
  static_assert(kBlockPoints == 1 << kCountBits);

  // A stretch of points that one task sorts.
  struct Segment {
    std::vector<std::uint32_t> starts;  // of each tile's runs
    std::vector<PackedRun> runs;
  };

  template <class Real>
  class Sorter;

  bool is_shared_ = false;  // by all items of the batch
  std::int64_t segment_points_ = 0;
  std::int64_t segments_per_item_ = 0;
  std::vector<Segment> segments_;
};

}  // namespace gridwarp::cpu
