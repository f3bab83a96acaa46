// Points that are scattered over a large image miss the caches at every tap. Sorted by the tile
// that they read, they miss each line of the image once, which repays the sort and the copies.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// The order depends on the coordinates alone, and never on the threads.
template <class Real>
class SortedPoints {
 public:
  // An array with its points in that order.
  struct Copy {
    Scratch<Real> memory;
    PointArray array;
    int channels;
  };

  // By the shapes, and by a few stretches of the first item's points.
  static bool pays(const Sampling& sampling, const Image& input, const Machine& machine);

  SortedPoints(const Sampling& original, const Machine& machine);

  // The same call, on the sorted points.
  [[nodiscard]] const Sampling& sampling() const { return sampling_; }

  [[nodiscard]] Copy room_for(std::int64_t batch, std::int64_t channels) const;
  [[nodiscard]] Copy sorted(const PointArray& array, std::int64_t channels) const;
  void unsort(const Copy& copy, const PointArray& array) const;

 private:
  void find_places();

  // Calls move(slice of `array`, points, their places, the item in `copy`, a buffer) for each
  // block.
  template <class Move>
  void for_each_block_of(const PointArray& array, const Copy& copy, const Move& move) const;

  Sampling sampling_;
  const Machine& machine_;
  Scratch<std::uint32_t> places_;  // of each point of each item of the coordinates
  Copy coordinates_;
};

}  // namespace gridwarp::cpu
