// From positions to the offsets of their taps.
#pragma once

#include "cpu/kernels/positions-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
geometry::Axis<Simd<Real>> axis_of(const Sampling& sampling, int axis) {
  return {static_cast<Real>(sampling.extent[axis]), sampling.padding, sampling.avoids_fill};
}

// One vector of points that need the boundary rule, or have taps beyond the window.
template <class Real, int kRank, int kTaps>
HWY_NOINLINE HWY_FLATTEN void locate_edge(const Sampling& sampling, const Window& window,
                                          const Positions<Real>& positions, int point,
                                          Taps<Real>& taps) {
  using L = Simd<Real>;
  constexpr int kCorners = power(kTaps, kRank);
  const auto zero = L::splat(0);
  typename L::Offsets offset[kRank][kTaps];
  Vec<Real> inside[kRank][kTaps];
  Vec<Real> gain[kRank];
  auto covered = L::splat(1);
  GRIDWARP_UNROLL
  for (int axis = 0; axis < kRank; ++axis) {
    const auto along = geometry::axis_taps<L, FilterWith<kTaps>>(
        cell_of(positions, positions.has_base, axis, point), axis_of<Real>(sampling, axis));
    auto any_inside = zero;
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const auto pixel = along.pixel[tap] - L::splat(static_cast<Real>(window.origin[axis]));
      const auto within =
          L::both(pixel >= zero, pixel < L::splat(static_cast<Real>(window.size[axis])));
      inside[axis][tap] = L::flag(within);
      offset[axis][tap] =
          L::to_offset(L::select(within, pixel, zero)) * L::splat_offset(window.stride[axis]);
      any_inside = L::max(any_inside, inside[axis][tap]);
    }
    covered = covered * any_inside;
    gain[axis] = along.gain * L::splat(static_cast<Real>(sampling.scale[axis]));
    store(along.fraction, taps.fraction[axis] + point);
  }

  if (positions.has_later_items) {
    for (auto& along_x : offset[0]) along_x = along_x + load(positions.item_offset + point);
  }

  store(covered, taps.covered + point);
  GRIDWARP_UNROLL
  for (int axis = 0; axis < kRank; ++axis) store(gain[axis] * covered, taps.gain[axis] + point);
  taps.reach[point] = hn::AllFalse(Full<Real>(), L::is_set(covered)) ? Reach::outside : Reach::edge;

  GRIDWARP_UNROLL
  for (int corner = 0; corner < kCorners; ++corner) {
    auto sum = offset[0][corner % kTaps];
    auto all_inside = inside[0][corner % kTaps];
    GRIDWARP_UNROLL
    for (int axis = 1; axis < kRank; ++axis) {
      const int tap = corner / power(kTaps, axis) % kTaps;
      sum = sum + offset[axis][tap];
      all_inside = all_inside * inside[axis][tap];
    }
    const int slot = point * kCorners + corner * kLanes<Real>;
    store(L::select_offset(L::is_set(all_inside), sum, L::splat_offset(0)), taps.offset + slot);
    store(all_inside, taps.inside + slot);
  }
}

// Sets the offsets and fractions of the vectors that are interior, and marks the others as edges.
template <class Real, int kRank, int kTaps, bool kHasBase>
HWY_INLINE void locate_interior(const Sampling& sampling, const Window& window,
                                const Positions<Real>& positions, Taps<Real>& taps) {
  using L = Simd<Real>;
  const Full<Offset<Real>> integers;
  // Adding kRoundingBias leaves round(x) in the low bits, so `0 <= start <= last_start` becomes a
  // test of two signs. On an axis shorter than the filter, last_start is negative and the
  // subtraction could wrap, so such an axis marks every vector as an edge.
  const auto bias = L::splat(kRoundingBias<Real>);
  typename L::Offsets first_bits[kRank];
  typename L::Offsets last_start[kRank];
  typename L::Offsets stride[kRank];
  std::int64_t first_offset = 0;
  auto short_axes = L::splat_offset(0);
  for (int axis = 0; axis < kRank; ++axis) {
    // A rule that folds gives position 0 no slope, so that pixel counts as an edge.
    const int skipped =
        kTaps == 2 && folds<Linear>(sampling.padding) && window.origin[axis] == 0
            ? 1
            : 0;
    first_bits[axis] = hn::BitCast(integers, bias) + L::splat_offset(window.origin[axis] + skipped);
    last_start[axis] = L::splat_offset(window.size[axis] - kTaps - skipped);
    short_axes = hn::Or(short_axes, last_start[axis]);
    stride[axis] = L::splat_offset(window.stride[axis]);
    first_offset += skipped * window.stride[axis];
  }
  const bool has_later_items = positions.has_later_items;
  bool all_interior = true;
  for (int point = 0, points = positions.points; point < points; point += kLanes<Real>) {
    auto offset = L::splat_offset(first_offset);
    auto signs = short_axes;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const auto cell = cell_of(positions, kHasBase, axis, point);
      // For nearest, the bias does the rounding.
      const auto first = kTaps == 1 && !kHasBase ? load(positions.along[axis] + point)
                                                 : geometry::first_tap<L, FilterWith<kTaps>>(cell);
      const auto start = hn::BitCast(integers, first + bias) - first_bits[axis];
      signs = hn::Or(signs, hn::Or(start, last_start[axis] - start));
      offset = offset + start * stride[axis];
      if constexpr (kTaps > 1) store(cell.fraction, taps.fraction[axis] + point);
    }
    if (has_later_items) offset = offset + load(positions.item_offset + point);
    store(offset, taps.offset + point * power(kTaps, kRank));
    taps.reach[point] = Reach::interior;
    if (HWY_UNLIKELY(!hn::AllFalse(integers, signs < L::splat_offset(0)))) {
      taps.reach[point] = Reach::edge;
      all_interior = false;
    }
  }
  taps.all_interior = all_interior;
}

template <class Real, int kRank, int kTaps>
void locate_block(const Sampling& sampling, const Window& window, const Positions<Real>& positions,
                  Edges edges, Taps<Real>& taps) {
  constexpr int kCorners = power(kTaps, kRank);
  const int points = positions.points;
  taps.points = points;
  taps.rank = kRank;
  taps.corners = kCorners;
  taps.taps_per_axis = kTaps;
  const PerAxis<std::int64_t> strides = window.stride;

  GRIDWARP_UNROLL
  for (int corner = 0; corner < kCorners; ++corner) {
    std::int64_t step = 0;
    for (int axis = 0; axis < kRank; ++axis)
      step += corner / power(kTaps, axis) % kTaps * strides[axis];
    taps.step[corner] = step;
  }

  constexpr int kRowsAhead = 2;
  taps.ahead = taps.step[kCorners - 1] + kRowsAhead * strides[1];

  if (positions.has_base) {
    locate_interior<Real, kRank, kTaps, true>(sampling, window, positions, taps);
  } else {
    locate_interior<Real, kRank, kTaps, false>(sampling, window, positions, taps);
  }
  if (taps.all_interior || edges == Edges::only_marked) return;
  for (int point = 0; point < points; point += kLanes<Real>) {
    if (taps.reach[point] == Reach::edge)
      locate_edge<Real, kRank, kTaps>(sampling, window, positions, point, taps);
  }
}

template <class Real>
void locate(const Sampling& sampling, const Window& window, const Positions<Real>& positions,
            Edges edges, Taps<Real>& taps) {
  visit_stencil(sampling.rank, sampling.taps_per_axis(), [&](auto rank, auto width) {
    locate_block<Real, rank, width>(sampling, window, positions, edges, taps);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
