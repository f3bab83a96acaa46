// An image of which only some intervals of each axis are in memory, laid end to end.
//
// The taps of a point stay next to each other there, and an end of the image that is read is an end
// of the excerpt too. So moving each position by whole pixels is enough, under any boundary rule.
#pragma once

#include <vector>

#include "cpu/machine.h"
#include "gridwarp/parts.h"

namespace gridwarp {

struct Excerpt {
  PerAxis<std::span<const Interval>> kept{};
  PerAxis<std::vector<std::int64_t>> dropped{};  // how many pixels, before each interval
};

namespace cpu {

// Requires sampling.excerpt. Any position ends up safe to read, even if its pixels were not kept.
template <class Real>
void move_into_excerpt(const Sampling& sampling, Positions<Real>& positions);

using Bounds = PerAxis<Interval>;
using Cuts = PerAxis<std::span<const std::int64_t>>;

// As gridwarp::find_reach, but with the axes numbered from x. The boxes go on for `halo` pixels
// beyond the taps.
std::vector<Bounds> find_reach(const Sampling& sampling, int halo, const Cuts& cuts,
                               const Machine& machine);

// The same for gridwarp::bound_reach, if the map is one that it can bound.
std::optional<std::vector<Bounds>> bound_reach(const Sampling& sampling, int halo,
                                               const Cuts& cuts);

}  // namespace cpu
}  // namespace gridwarp
