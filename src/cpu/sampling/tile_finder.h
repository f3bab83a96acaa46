// Which tiles the points of a block reach.
#pragma once

#include <algorithm>

#include "cpu/machine.h"
#include "cpu/sampling/block_geometry.h"

namespace gridwarp::cpu {

template <class Real>
struct TileFinder {
  const Offset<Real>* keys_of(const Sampling& sampling, const Tiling& tiling,
                              const Machine& machine, std::int64_t item, const Run& run) {
    const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
    kernels.geometry.find_tiles(sampling, tiling,
                                geometry.find_positions(sampling, kernels, item, only(run)), spans);
    return spans.key;
  }

  BlockGeometry<Real> geometry;
  TileSpans<Real> spans;
};

// How often a point is in another tile than the one before, in a few blocks of the first item.
template <class Real>
double share_of_jumps(const Sampling& sampling, const Tiling& tiling, const Machine& machine) {
  constexpr int kProbes = 4;
  const auto count = static_cast<int>(std::min<std::int64_t>(sampling.points, kBlockPoints));
  const Scratch<TileFinder<Real>> finder(1);
  int jumps = 0;
  for (int probe = 1; probe <= kProbes; ++probe) {
    const auto* const keys = finder[0].keys_of(
        sampling, tiling, machine, 0, {(sampling.points - count) / (kProbes + 1) * probe, count});
    for (int point = 1; point < count; ++point)
      jumps += keys[point] >> kTileKeyShift != keys[point - 1] >> kTileKeyShift ? 1 : 0;
  }
  return static_cast<double>(jumps) / (kProbes * count);
}

}  // namespace gridwarp::cpu
