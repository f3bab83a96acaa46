// Points that are scattered over a large image miss the caches at every tap. Sorted by the tile
// that they read, they miss each line of the image once, which repays the sort and the copies.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/sampling/call.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// Holds each array of a call that has points, with the channels of a point side by side.
template <class Real>
class SortedCopy {
 public:
  SortedCopy(Call call, std::int64_t most_points, const Machine& machine);

  // The same call on the points [first, end) of its one item, each of which goes to its rank.
  [[nodiscard]] Call copy_in(const Call& call, std::int64_t first, std::int64_t end,
                             const std::uint32_t* ranks) const;

  // Takes the results of that back.
  void copy_out(const Call& call, std::int64_t first, std::int64_t end,
                const std::uint32_t* ranks) const;

 private:
  template <bool kIsOut>
  Call copy(Call call, std::int64_t first, std::int64_t end, const std::uint32_t* ranks) const;

  const Machine& machine_;
  Scratch<Real> memory_;
};

}  // namespace gridwarp::cpu
