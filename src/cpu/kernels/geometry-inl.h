// From positions to the offsets of their taps.
#pragma once

#include "cpu/kernels/positions-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
geometry::Axis<Simd<Real>> axis_of(const Sampling& sampling, int axis) {
  return {static_cast<Real>(sampling.extent[axis]), sampling.padding};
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
    const auto along = geometry::axis_taps<L, kTaps>(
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

template <class Real, int kRank, int kTaps>
void locate_block(const Sampling& sampling, const Window& window, const Positions<Real>& positions,
                  Taps<Real>& taps) {
  using L = Simd<Real>;
  constexpr int kCorners = power(kTaps, kRank);
  const int points = positions.points;
  const bool has_later_items = positions.has_later_items;
  const bool has_base = positions.has_base;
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

  Vec<Real> origin[kRank];
  Vec<Real> last_start[kRank];
  typename L::Offsets stride[kRank];
  for (int axis = 0; axis < kRank; ++axis) {
    origin[axis] = L::splat(static_cast<Real>(window.origin[axis]));
    last_start[axis] = L::splat(static_cast<Real>(window.size[axis] - kTaps));
    stride[axis] = L::splat_offset(window.stride[axis]);
  }
  // A rule that folds gives position 0 no slope, so that one counts as an edge.
  const auto lower_end =
      L::splat(kTaps == 2 && geometry::folds(axis_of<Real>(sampling, 0)) ? 0 : -1);

  // Left for later, because a call in this loop would spill its registers.
  int edges[kBlockPoints / kLanes<Real>];
  int edge_count = 0;
  for (int point = 0; point < points; point += kLanes<Real>) {
    Vec<Real> start[kRank];
    auto interior = hn::FirstN(Full<Real>(), kLanes<Real>);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const auto cell = cell_of(positions, has_base, axis, point);
      start[axis] = geometry::first_tap<L, kTaps>(cell) - origin[axis];
      interior = L::both(L::both(interior, cell.whole + cell.fraction > lower_end),
                         L::both(start[axis] >= L::splat(0), start[axis] <= last_start[axis]));
      if constexpr (kTaps > 1) store(cell.fraction, taps.fraction[axis] + point);
    }
    if (HWY_UNLIKELY(!hn::AllTrue(Full<Real>(), interior))) {
      edges[edge_count++] = point;
      continue;
    }
    auto offset = L::to_offset(start[0]) * stride[0];
    GRIDWARP_UNROLL
    for (int axis = 1; axis < kRank; ++axis)
      offset = offset + L::to_offset(start[axis]) * stride[axis];
    if (has_later_items) offset = offset + load(positions.item_offset + point);
    store(offset, taps.offset + point * kCorners);
    taps.reach[point] = Reach::interior;
  }
  taps.all_interior = edge_count == 0;
  for (int edge = 0; edge < edge_count; ++edge) {
    locate_edge<Real, kRank, kTaps>(sampling, window, positions, edges[edge], taps);
  }
}

template <class Real>
void locate(const Sampling& sampling, const Window& window, const Positions<Real>& positions,
            Taps<Real>& taps) {
  visit_stencil(sampling.rank, sampling.taps_per_axis(), [&](auto rank, auto width) {
    locate_block<Real, rank, width>(sampling, window, positions, taps);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
