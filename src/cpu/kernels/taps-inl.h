// What several kernels read from Taps.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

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
  return block.taps.region[point] == Region::edge
             ? load(block.taps.gain[axis] + point)
             : Simd<Real>::splat(static_cast<Real>(block.sampling.scale[axis]));
}

// A coordinate with no effect gets exactly 0, whatever the data holds.
template <class Real>
HWY_INLINE void add_slope(const Block<Real>& block, int axis, int point, Vec<Real> by_fraction,
                          Rows<Real> gradient) {
  const auto gain = gain_of(block, axis, point);
  const auto slope = hn::IfThenZeroElse(gain == Simd<Real>::splat(0), gain * by_fraction);
  const auto sum = load(gradient[axis] + point) + slope;
  // One NaN for all, since its bits could otherwise tell in which order the points were taken.
  const auto nan = Simd<Real>::splat(std::numeric_limits<Real>::quiet_NaN());
  store(hn::IfThenElse(hn::IsNaN(sum), nan, sum), gradient[axis] + point);
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
