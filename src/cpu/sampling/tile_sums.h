// The side of a call that adds into the input's gradient. There are no atomics: each tile has one
// owner, which sums it in the order of the points.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/sampling/locator.h"
#include "cpu/sampling/schedule.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// One tile of one slab of channels, of one image or of a stack of them.
struct Part {
  const Image* target;
  std::int64_t item;
  std::int64_t items;
  std::int64_t first_channel;
  int channels;
  Window tile;
};

// The sums of one part at a time. Except for the direct accumulator, they are in a buffer that has
// the channels of a pixel side by side.
template <class Real>
class TileSums {
 public:
  using Accumulator = CpuStrategy::Accumulator;

  TileSums(const Sampling& sampling, const Schedule& schedule, const Kernels& kernels);

  // `most_points` is at least the number that will be added to any one image.
  void start(const Part& part, Accumulator accumulator, std::int64_t most_points);

  // Comes before a block is added. If it is false, the part must start again in float64.
  [[nodiscard]] bool has_precision_for(const Block<Real>& block);

  // Takes the values of the part's channels. By point, they must be padded.
  void add(const Block<Real>& block, Rows<Real> values);
  [[nodiscard]] bool adds_by_point() const {
    return width_ > kMaxPixelStep || accumulator_ == Accumulator::direct;
  }

  // Adds the sums of another chunk of the same part's points. Both must be float64.
  void merge(const TileSums& chunk);

  // Rounds the sums into the gradient, or adds them to what an earlier batch has left there.
  void finish(bool adds) const;

 private:
  template <class Sum>
  void write(bool adds) const;
  void clear_target() const;

  // Calls visit(item, offset in the window, run of the image's pixels) for each stretch of the
  // part's pixels that is evenly spaced in the window.
  template <class Visit>
  void for_each_line(std::int64_t most_pixels, const Visit& visit) const;

  const Sampling& sampling_;
  const Kernels& kernels_;
  int width_;
  std::int64_t least_streamed_;
  Window layout_;           // of the buffer
  std::int64_t size_;       // of the buffer
  Scratch<double> buffer_;  // also for float32
  Scratch<std::uint8_t> counts_;
  std::size_t most_counts_;

  Part part_{};
  Accumulator accumulator_ = Accumulator::none;
  Window window_;
  std::size_t used_counts_ = 0;  // 0 if the sums cannot drift
};

}  // namespace gridwarp::cpu
