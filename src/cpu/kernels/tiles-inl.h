// Where the points of a block fall: in which bins of a Tiling, and how many on one pixel.
#pragma once

#include "cpu/kernels/taps-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
void find_bins(const Block<Real>& block, const Tiling& tiling, Offset<Real>* bins) {
  using L = Simd<Real>;
  const Taps<Real>& taps = block.taps;
  const int last_tap = block.sampling.taps_per_axis() - 1;
  // Wrapped taps go round the tiles in order. Under the other rules they may turn back.
  const bool may_turn = !joins_ends(block.sampling.padding);
  const auto zero = L::splat_offset(0);
  const auto nowhere = L::splat_offset(tiling.tiles() * kBinsPerTile);
  const int points = taps.points;
  for (int point = 0; point < points; point += kLanes<Real>) store(zero, bins + point);

  for (std::int64_t axis = 0, stride = kBinsPerTile; axis < kMaxSpatialRank;
       stride *= tiling.count[axis++]) {
    if (tiling.count[axis] == 1) continue;
    const int shift = tiling.shift[axis];
    const auto last_tile = L::splat_offset(tiling.count[axis] - 1);
    const auto tile_of = [&](typename L::Offsets pixel) GRIDWARP_INLINE {
      return hn::Min(hn::ShiftRightSame(hn::Max(pixel, zero), shift), last_tile);
    };
    for (int point = 0; point < points; point += kLanes<Real>) {
      if (region_of(taps, point) == Region::outside) continue;
      auto first = load(taps.pixel[axis][0] + point);
      auto last = first + L::splat_offset(last_tap);
      if (region_of(taps, point) == Region::edge) {
        last = first;
        for (int tap = 1; tap <= last_tap; ++tap) {
          const auto pixel = load(taps.pixel[axis][tap] + point);
          first = may_turn ? hn::Min(first, pixel) : first;
          last = may_turn ? hn::Max(last, pixel) : pixel;
        }
      }
      const auto tile = tile_of(first);
      const auto crossing = hn::IfThenZeroElse(tile == tile_of(last), L::splat_offset(1 << axis));
      store(load(bins + point) + tile * L::splat_offset(stride) + crossing, bins + point);
    }
  }

  for (const int point : taps.outsides) store(nowhere, bins + point);
  for (const int point : taps.edges) {
    const auto is_covered = L::is_set(load(taps.covered + point));
    store(L::select_offset(is_covered, load(bins + point), nowhere), bins + point);
  }
}

template <class Real>
void find_changes(const Offset<Real>* bins, int points, PointList& changes) {
  using L = Simd<Real>;
  list_points<Real>(1, points, changes, [&](int point) GRIDWARP_INLINE {
    return L::bits(hn::Not(L::is_equal(load(bins + point), load(bins + point - 1))));
  });
}

template <class Real>
int count_points(const Block<Real>& block, const Window& tile, std::span<std::uint8_t> counts) {
  using L = Simd<Real>;
  assert(std::has_single_bit(counts.size()));
  const Taps<Real>& taps = block.taps;
  const auto last_slot = L::splat_offset(std::ssize(counts) - 1);
  alignas(kCacheLine) Row<Offset<Real>> slots;
  visit_up_to<kMaxSpatialRank>(block.sampling.rank, [&](auto rank) {
    const PerAxis<std::int64_t> size = tile.size;
    for_each_vector<Real>(taps.points, [&](int point) GRIDWARP_INLINE {
      auto index = item_offsets(taps, 1, point);
      for (int axis = rank - 1; axis >= 0; --axis)
        index = index * L::splat_offset(size[axis]) + load(taps.pixel[axis][0] + point);
      store(hn::And(index, last_slot), slots + point);
    });
  });
  PointList covered;
  list_by_cover<true>(taps, covered);
  int seen = 0;
#pragma GCC unroll 8
  for (const int point : covered) seen |= ++counts[slots[point]];
  return seen;
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
