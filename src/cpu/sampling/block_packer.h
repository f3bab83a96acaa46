#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "cpu/rows.h"
#include "cpu/sampling/call.h"

namespace gridwarp::cpu {

// Packs runs of points into full blocks, and calls take(item, points) for each. Hardware cannot
// tell where the next run is, so it keeps one block ahead, and prefetches what that will read.
template <class Take>
class BlockPacker {
 public:
  BlockPacker(const Call& call, int block_points, const Take& take)
      : call_(call), block_points_(block_points), take_(take) {}

  void operator()(std::int64_t item, Run rest) {
    if (item != open_->item) turn();
    while (rest.count > 0) {
      Packed& block = *open_;
      block.item = item;
      const int count = std::min(rest.count, block_points_ - block.points);
      if (block.size > 0 &&
          block.runs[block.size - 1].first + block.runs[block.size - 1].count == rest.first) {
        block.runs[block.size - 1].count += count;
      } else {
        block.runs[block.size++] = {rest.first, count};
      }
      rest = {rest.first + count, rest.count - count};
      block.points += count;
      if (block.points == block_points_) turn();
    }
  }

  void flush() {
    turn();
    turn();
  }

 private:
  struct Packed {
    Run runs[kBlockPoints];
    std::size_t size = 0;
    int points = 0;
    std::int64_t item = 0;
  };

  void turn() {
    prefetch_rows(call_.sampling.coordinates, call_.sampling.rank);
    prefetch_rows(call_.values, std::min<std::int64_t>(call_.sampling.channels, kSlabChannels));
    std::swap(open_, waiting_);
    if (open_->points > 0) take_(open_->item, PointSet{{open_->runs, open_->size}, open_->points});
    open_->size = 0;
    open_->points = 0;
    open_->item = waiting_->item;
  }

  void prefetch_rows(const PointArray& array, std::int64_t channels) const {
    const std::int64_t step = array.points.inner_stride();
    if (array.data == nullptr || !array.points.is_uniform() || step < 1 || step > kSlabChannels)
      return;
    const std::int64_t point_bytes = step * array.element_size;
    // The channels of an interleaved array come with the first.
    for (std::int64_t channel = 0; channel < (step == 1 ? channels : 1); ++channel) {
      const auto start = reinterpret_cast<std::uintptr_t>(array.at(open_->item, channel));
      for (const Run& run : std::span(open_->runs, open_->size)) {
        const std::uintptr_t first = start + run.first * point_bytes;
        for (std::uintptr_t at = first & -kCacheLine; at < first + run.count * point_bytes;
             at += kCacheLine)
          prefetch(at);
      }
    }
  }

  const Call& call_;
  int block_points_;
  const Take& take_;
  Packed blocks_[2];
  Packed* open_ = &blocks_[0];
  Packed* waiting_ = &blocks_[1];
};

}  // namespace gridwarp::cpu
