// Which tiles of a scatter the taps of each point reach.
#pragma once

#include "cpu/kernels/geometry-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real, int kTaps>
HWY_FLATTEN void find_tiles_along(const Sampling& sampling, const Tiling& tiling, int axis,
                                  const Positions<Real>& positions, TileSpans<Real>& spans) {
  using L = Simd<Real>;
  const auto rule = axis_of<Real>(sampling, axis);
  const auto zero = L::splat(0);
  const auto one = L::splat(1);
  const auto tiles_per_pixel = L::splat(1 / static_cast<Real>(tiling.size[axis]));
  std::int64_t tile_stride = 1;
  for (int inner = 0; inner < axis; ++inner) tile_stride *= tiling.count[inner];

  for (int point = 0; point < positions.points; point += kLanes<Real>) {
    const auto along =
        geometry::axis_taps<L, FilterWith<kTaps>>(cell_of(positions, positions.has_base, axis, point), rule);
    Vec<Real> tile[kTaps];
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const auto pixel = geometry::clamp<L>(along.pixel[tap], 0, rule.extent - 1);
      tile[tap] = L::floor(pixel * tiles_per_pixel);
    }
    auto lowest = tile[0];
    auto highest = tile[0];
    auto visited = one;
    GRIDWARP_UNROLL
    for (int tap = 1; tap < kTaps; ++tap) {
      lowest = L::min(lowest, tile[tap]);
      highest = L::max(highest, tile[tap]);
      visited = visited + L::select(tile[tap] == tile[tap - 1], zero, one);
    }
    // Wrapped taps go round the tiles in order. Under the other rules they may turn back.
    const bool wraps = rule.padding == Padding::wrap;
    const auto first = L::to_offset(wraps ? tile[0] : lowest);
    const auto count = wraps ? L::min(visited, L::splat(static_cast<Real>(tiling.count[axis])))
                             : highest - lowest + one;
    store(first, spans.first[axis] + point);
    store(L::to_offset(count), spans.count[axis] + point);

    const auto reaches =
        L::both(along.pixel[kTaps - 1] >= zero, along.pixel[0] < L::splat(rule.extent));
    const auto key = load(spans.key + point);
    const auto more = first * L::splat_offset(tile_stride << kTileKeyShift) +
                      L::to_offset(count - one) * L::splat_offset(1 << (2 * axis));
    const auto none = L::splat_offset(-1);
    store(hn::IfThenElse(key == none, none, L::select_offset(reaches, key + more, none)),
          spans.key + point);
  }
}

template <class Real>
void find_tiles(const Sampling& sampling, const Tiling& tiling, const Positions<Real>& positions,
                TileSpans<Real>& spans) {
  std::fill_n(spans.key, kBlockPoints, 0);
  for (int axis = 0; axis < sampling.rank; ++axis) {
    if (tiling.count[axis] == 1) continue;
    visit_taps(sampling.taps_per_axis(), [&](auto width) {
      find_tiles_along<Real, width>(sampling, tiling, axis, positions, spans);
    });
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
