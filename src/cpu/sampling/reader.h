// What gather and slope share: the input in the form that is quickest to read, and scratch.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/sampling/block_geometry.h"
#include "cpu/sampling/blocks.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// More planes than this at a time would evict each other, if their size is a power of two.
inline constexpr int kBoxChannels = 4;

// Whether the taps of every point lie within a box of pixels that fits into the image.
inline bool has_boxes(const Sampling& sampling) {
  return sampling.rank > 1 && sampling.directions.empty() && sampling.padding != Padding::wrap &&
         *std::min_element(sampling.extent.begin(), sampling.extent.begin() + sampling.rank) >=
             sampling.taps_per_axis();
}

// Where many channels are each read several times over, a channels-last copy pays for itself. So
// does a planar one of a few that need converting. It is made for a few items of the batch at a
// time, a wave, so that it stays small and in cache.
template <class Real>
class Reader {
 public:
  struct Worker {
    BlockGeometry<Real> geometry;
    Fetched<Real> fetched;
    RowBuffer<Real, kGroupChannels> values;
    alignas(kCacheLine) Real dots[kCornerSlots];
  };

  // With `whole_batch`, one block covers its points in every item, and has item 0.
  Reader(const Sampling& sampling, const Image& input, const Machine& machine, bool whole_batch,
         bool may_copy = true);

  // Calls body(item, points, worker) for each block of points, in parallel.
  template <class Body>
  void run(const Body& body) {
    for (first_item_ = 0; first_item_ < sampling_.batch; first_item_ += wave_items_) {
      const std::int64_t items = std::min(wave_items_, sampling_.batch - first_item_);
      if (copy_.data() != nullptr) copy_wave(items);
      sampling_blocks(items).run(machine_.threads, [&](std::int64_t item, Run run, int worker) {
        body(first_item_ + item, only(run), workers_[worker]);
      });
    }
  }

  [[nodiscard]] const Window& window() const { return window_; }

  [[nodiscard]] bool reads_boxes() const {
    if (!has_boxes(sampling_) || image_.dtype != kDTypeOf<Real>) return false;
    // Adjacent channels are better off in the lanes, if they fill them.
    const bool fills_lanes =
        image_.channel_stride == 1 &&
        (sampling_.channels >= 8 || sampling_.channels * sizeof(Real) % kLoadBytes == 0);
    return has_adjacent_rows(window_, sampling_.rank) ||
           (sampling_.mode == Mode::linear && !fills_lanes);
  }

  // For an item of the current wave.
  [[nodiscard]] Source<Real> source(std::int64_t item, std::int64_t channel, int count) const {
    return {{image_, item - first_item_, channel, count},
            fill_.data() + (sampling_.channel_fill.empty() ? 0 : channel)};
  }

 private:
  [[nodiscard]] Blocks sampling_blocks(std::int64_t items) const;
  [[nodiscard]] Blocks copying_blocks(std::int64_t items) const;
  void plan_copy();
  void copy_wave(std::int64_t items);

  const Sampling& sampling_;
  const Image& input_;
  const Machine& machine_;
  bool whole_batch_;
  PointArray image_;  // the input, or the copy
  Window window_;
  std::int64_t wave_items_;
  std::int64_t first_item_ = 0;
  Scratch<Real> copy_;
  Scratch<Real> fill_;
  Scratch<Worker> workers_;
};

}  // namespace gridwarp::cpu
