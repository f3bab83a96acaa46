// What several kernels read from Taps.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Calls visit(its first point) for each vector of a block. It is for short bodies, beside which the
// loop's own counting would show.
template <class Real, class Visit>
HWY_INLINE void for_each_vector(int points, const Visit& visit) {
#pragma GCC unroll 2
  for (std::int64_t point = 0; point < points; point += kLanes<Real>)
    visit(static_cast<int>(point));
}

template <class Real>
HWY_INLINE Region region_of(const Taps<Real>& taps, std::int64_t point) {
  return taps.regions[static_cast<std::size_t>(point) / kLanes<Real>];
}

// The offset of each point's own item, from that of the block's first.
template <class Real>
HWY_INLINE Vec<Offset<Real>> item_offsets(const Taps<Real>& taps, std::int64_t item_stride,
                                          int point) {
  return taps.has_later_items
             ? load(taps.later_items + point) * Simd<Real>::splat_offset(item_stride)
             : Simd<Real>::splat_offset(0);
}

// d fraction / d coordinate
template <class Real>
HWY_INLINE Vec<Real> gain_of(const Block<Real>& block, int axis, int point) {
  const auto scale = Simd<Real>::splat(static_cast<Real>(block.sampling.scale[axis]));
  return region_of(block.taps, point) == Region::edge ? load(block.taps.gain[axis] + point) * scale
                                                      : scale;
}

// Turns the slopes by the fraction of one axis into those by its coordinate, and adds them.
template <class Real>
HWY_NOINLINE void add_slopes(const Block<Real>& block, int axis, Real* slopes, Real* gradient) {
  using L = Simd<Real>;
  // A coordinate with no effect gets exactly 0, whatever the data holds.
  if (block.sampling.scale[axis] == 0) return;
  const Real* const gains = block.taps.gain[axis];
  for (const int point : block.taps.edges) {
    const auto gain = load(gains + point);
    store(hn::IfThenZeroElse(gain == L::splat(0), gain * load(slopes + point)), slopes + point);
  }
  const auto scale = L::splat(static_cast<Real>(block.sampling.scale[axis]));
  // One NaN for all, since its bits could otherwise tell in which order the points were taken.
  const auto nan = L::splat(std::numeric_limits<Real>::quiet_NaN());
  for_each_vector<Real>(block.taps.points, [&](int point) GRIDWARP_INLINE {
    const auto sum = hn::MulAdd(scale, load(slopes + point), load(gradient + point));
    store(hn::IfThenElse(hn::IsNaN(sum), nan, sum), gradient + point);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
