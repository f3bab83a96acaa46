// From positions to their taps. This is the only kernel that applies a boundary rule.
#pragma once

#include "cpu/kernels/positions-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Whether no point of a vector has a tap inside. It may miss some that have none.
template <class Real, int kRank, class Filter>
HWY_INLINE bool is_far_outside(const Sampling& sampling, const Positions<Real>& positions,
                               int point) {
  using L = Simd<Real>;
  auto is_near = hn::FirstN(Full<Real>(), kLanes<Real>);
  GRIDWARP_UNROLL
  for (int axis = 0; axis < kRank; ++axis) {
    const auto whole = position_of(positions, positions.has_base, axis, point).whole;
    const auto last = static_cast<Real>(sampling.extent[axis] - 1 + Filter::kLeadingTaps);
    is_near = L::both(is_near, L::both(whole >= L::splat(-Filter::kRadius), whole <= L::splat(last)));
  }
  return L::none(is_near);
}

template <class Real, int kRank, class Filter>
HWY_NOINLINE HWY_FLATTEN void locate_edges(const Sampling& sampling,
                                           const Positions<Real>& positions, Taps<Real>& taps) {
  using L = Simd<Real>;
  for (int point = 0; point < positions.points; point += kLanes<Real>) {
    if (taps.region[point] == Region::interior) continue;
    taps.region[point] = Region::outside;
    if (has_fill(sampling.padding) && is_far_outside<Real, kRank, Filter>(sampling, positions, point))
      continue;
    Vec<Real> gain[kRank];
    auto covered = L::splat(1);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const geometry::Axis<L> rule{static_cast<Real>(sampling.extent[axis]), sampling.padding,
                                   sampling.avoids_fill};
      const auto along = geometry::axis_taps<L, Filter>(
          position_of(positions, positions.has_base, axis, point), rule);
      GRIDWARP_UNROLL
      for (int tap = 0; tap < Filter::kTaps; ++tap)
        store(L::to_offset(along.pixel[tap]), taps.pixel[axis][tap] + point);
      store(along.fraction, taps.fraction[axis] + point);
      gain[axis] = along.gain * L::splat(static_cast<Real>(sampling.scale[axis]));
      const auto meets_image = L::both(along.pixel[Filter::kTaps - 1] >= L::splat(0),
                                       along.pixel[0] < L::splat(rule.extent));
      covered = hn::IfThenElseZero(meets_image, covered);
    }
    store(covered, taps.covered + point);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) store(gain[axis] * covered, taps.gain[axis] + point);
    if (!L::none(L::is_set(covered))) taps.region[point] = Region::edge;
  }
}

// Sets the taps of the vectors that are interior, and marks the others as edges.
template <class Real, int kRank, class Filter, bool kHasBase>
HWY_FLATTEN void locate_interior(const Sampling& sampling, const Positions<Real>& positions,
                                 Taps<Real>& taps) {
  using L = Simd<Real>;
  // A rule that folds gives position 0 no slope, so that pixel counts as an edge.
  const int least = Filter::kTaps > 1 && folds<Filter>(sampling.padding) ? 1 : 0;
  Vec<Real> last[kRank];
  for (int axis = 0; axis < kRank; ++axis)
    last[axis] = L::splat(static_cast<Real>(sampling.extent[axis] - Filter::kTaps));
  const auto lowest = L::splat(static_cast<Real>(least));
  bool all_interior = true;
  for (int point = 0, points = positions.points; point < points; point += kLanes<Real>) {
    auto is_interior = hn::FirstN(Full<Real>(), kLanes<Real>);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      Vec<Real> first;
      if constexpr (Filter::kTaps == 1) {
        // Positions with a base have been rounded already.
        const auto along = load(positions.along[axis] + point);
        first = kHasBase ? along + load(positions.base[axis] + point) : hn::Round(along);
      } else {
        const auto position = geometry::centred<L, Filter>(position_of(positions, kHasBase, axis, point));
        first = geometry::first_tap<L, Filter>(position);
        // As at an edge, so that a point's result does not depend on the others of its vector.
        store(kHasBase ? geometry::below_one<L>(position.fraction) : position.fraction, taps.fraction[axis] + point);
      }
      is_interior = L::both(is_interior, L::both(first >= lowest, first <= last[axis]));
      store(L::to_offset(first), taps.pixel[axis][0] + point);
    }
    taps.region[point] = L::all(is_interior) ? Region::interior : Region::edge;
    all_interior &= L::all(is_interior);
  }
  taps.all_interior = all_interior;
}

template <class Real>
void locate(const Sampling& sampling, const Positions<Real>& positions, Taps<Real>& taps) {
  taps.points = positions.points;
  visit_stencil(sampling, [&]<class Filter>(auto rank, Filter) {
    (positions.has_base ? locate_interior<Real, rank, Filter, true>
                        : locate_interior<Real, rank, Filter, false>)(sampling, positions, taps);
    if (!taps.all_interior) locate_edges<Real, rank, Filter>(sampling, positions, taps);
  });
}

// The offset of each point's own item, from that of the block's first.
template <class Real>
HWY_INLINE Vec<Offset<Real>> item_offsets(const Taps<Real>& taps, std::int64_t item_stride, int point) {
  return taps.has_later_items ? load(taps.later_items + point) * Simd<Real>::splat_offset(item_stride)
                              : Simd<Real>::splat_offset(0);
}

// d fraction / d coordinate
template <class Real>
HWY_INLINE Vec<Real> gain_of(const Block<Real>& block, int axis, int point) {
  return block.taps.region[point] == Region::interior
             ? Simd<Real>::splat(static_cast<Real>(block.sampling.scale[axis]))
             : load(block.taps.gain[axis] + point);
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

template <class Real>
HWY_INLINE void prefetch_coordinates(const PerAxis<std::uintptr_t>& upcoming, int point) {
  GRIDWARP_UNROLL
  for (const std::uintptr_t row : upcoming) prefetch(row + point * sizeof(Real));
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
