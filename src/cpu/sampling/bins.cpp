#include "cpu/sampling/bins.h"

#include <memory>
#include <numeric>

#include "cpu/sampling/blocks.h"
#include "cpu/sampling/tile_finder.h"

namespace gridwarp::cpu {

// One worker's counting sort.
template <class Real>
class Bins::Sorter {
 public:
  void sort(const Sampling& sampling, const Tiling& tiling, const Machine& machine,
            std::int64_t item, std::int64_t first, std::int64_t end, Segment& segment) {
    entries_.clear();
    for_each_block(first, end, kBlockPoints, [&](const Run& block) {
      finder_.keys_of(sampling, tiling, machine, item, block);
      add_block(tiling, static_cast<PackedRun>(block.first - first), block.count);
    });

    // Counted two places on, so that filling in the runs leaves each start where it belongs.
    segment.starts.assign(tiling.tiles + 2, 0);
    for (const Entry& entry : entries_) ++segment.starts[entry.tile + 2];
    std::partial_sum(segment.starts.begin(), segment.starts.end(), segment.starts.begin());
    segment.runs.resize(entries_.size());
    for (const Entry& entry : entries_) segment.runs[segment.starts[entry.tile + 1]++] = entry.run;
  }

 private:
  struct Entry {
    Offset<Real> tile;
    PackedRun run;
  };

  void add_block(const Tiling& tiling, PackedRun block_start, int points) {
    for (int first = 0, end = 1; first < points; first = end++) {
      const Offset<Real> key = finder_.spans.key[first];
      while (end < points && finder_.spans.key[end] == key) ++end;
      const PackedRun run = ((block_start + first) << kCountBits) + (end - first - 1);
      if (key % (1 << kTileKeyShift) == 0) {
        entries_.push_back({key >> kTileKeyShift, run});
      } else if (key > 0) {
        add_to_each_tile<kMaxSpatialRank - 1>(tiling, first, 0, run);
      }
    }
  }

  template <int kAxis>
  void add_to_each_tile(const Tiling& tiling, int point, std::int64_t outer_tile, PackedRun run) {
    if constexpr (kAxis < 0) {
      entries_.push_back({static_cast<Offset<Real>>(outer_tile), run});
    } else {
      const std::int64_t tiles = tiling.count[kAxis];
      std::int64_t tile = tiles == 1 ? 0 : finder_.spans.first[kAxis][point];
      for (std::int64_t left = tiles == 1 ? 1 : finder_.spans.count[kAxis][point]; left > 0;
           --left) {
        add_to_each_tile<kAxis - 1>(tiling, point, outer_tile * tiles + tile, run);
        tile = tile + 1 == tiles ? 0 : tile + 1;
      }
    }
  }

  TileFinder<Real> finder_;
  std::vector<Entry> entries_;
};

template <class Real>
Bins Bins::sort(const Sampling& sampling, const Tiling& tiling, const Machine& machine) {
  // Every segment has a table over all tiles, so more tiles call for longer segments.
  constexpr std::int64_t kLeastPoints = 16 << 10;
  constexpr std::int64_t kMostPoints = std::int64_t{1} << (32 - kCountBits);
  Bins bins;
  bins.is_shared_ = sampling.coordinates.batch == 1;
  bins.segment_points_ = std::clamp(tiling.tiles * 64, kLeastPoints, kMostPoints);
  bins.segments_per_item_ = divide_up(sampling.points, bins.segment_points_);
  const std::int64_t tasks = sampling.coordinates.batch * bins.segments_per_item_;
  bins.segments_.resize(tasks);

  const auto sorters =
      std::make_unique_for_overwrite<Sorter<Real>[]>(machine.threads.workers_for(tasks));
  machine.threads.parallel_for(tasks, [&](std::int64_t task, int worker) {
    const std::int64_t first = task % bins.segments_per_item_ * bins.segment_points_;
    sorters[worker].sort(sampling, tiling, machine, task / bins.segments_per_item_, first,
                         std::min(first + bins.segment_points_, sampling.points),
                         bins.segments_[task]);
  });
  return bins;
}

template Bins Bins::sort<float>(const Sampling&, const Tiling&, const Machine&);
template Bins Bins::sort<double>(const Sampling&, const Tiling&, const Machine&);

}  // namespace gridwarp::cpu
