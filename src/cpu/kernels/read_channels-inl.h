// Gather and dot for channels that are adjacent in memory, with a channel in each lane.
// They take as many points at a time as channels, and transpose that square to or from rows.
#pragma once

#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// The slot of corner 0 of any point.
template <class Real>
HWY_INLINE int first_slot(const Taps<Real>& taps, int point) {
  const int lane = point & (kLanes<Real> - 1);
  return (point - lane) * taps.corners + lane;
}

template <class Real>
HWY_INLINE Reach reach_of(const Taps<Real>& taps, int point) {
  return taps.reach[point & ~(kLanes<Real> - 1)];
}

// Calls visit(i, the channels at one corner of point + i) for kWidth points.
template <int kWidth, class Real, class Visit>
HWY_INLINE void for_each_pixel(const Taps<Real>& taps, const Real* image, const Real* fill,
                               int point, int corner, const Visit& visit) {
  const hn::CappedTag<Real, kWidth> tag;
  const int first = first_slot(taps, point);
  if (reach_of(taps, point) == Reach::interior) {
    const Real* const stepped = image + taps.step[corner];
    GRIDWARP_UNROLL
    for (int i = 0; i < kWidth; ++i) visit(i, hn::LoadU(tag, stepped + taps.offset[first + i]));
  } else {
    const int slot = first + corner * kLanes<Real>;
    GRIDWARP_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      // Indexed rather than chosen by a branch, which scattered points would mispredict.
      const Real* const sources[] = {fill, image};
      const Real* const source = sources[static_cast<int>(taps.inside[slot + i])];
      visit(i, hn::LoadU(tag, source + taps.offset[slot + i]));
    }
  }
}

// Each cache line of channels, and of points, is asked for once.
template <int kWidth, class Real>
HWY_INLINE void prefetch_square(const Taps<Real>& taps, const Real* image, Rows<Real> values,
                                int point) {
  if (reinterpret_cast<std::uintptr_t>(image) % kCacheLine < kWidth * sizeof(Real)) {
    const Offset<Real>* const offsets = taps.offset + first_slot(taps, point);
    GRIDWARP_UNROLL
    for (int i = 0; i < kWidth; ++i) prefetch(rows_ahead(taps, image + offsets[i], sizeof(Real)));
  }
  if (point * sizeof(Real) % kCacheLine == 0) {
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kWidth; ++channel)
      prefetch_next_block(values[channel] + point, taps.points);
  }
}

template <int kWidth, class Real>
void gather_channels(const Taps<Real>& taps, const Real* image, const Real* fill,
                     Rows<Real> values) {
  const hn::CappedTag<Real, kWidth> tag;
  using Channels = hn::Vec<decltype(tag)>;
  for (int point = 0; point < taps.points; point += kWidth) {
    prefetch_square<kWidth>(taps, image, values, point);
    const Reach reach = reach_of(taps, point);
    Channels sums[kWidth];
    GRIDWARP_UNROLL
    for (Channels& sum : sums) sum = hn::Zero(tag);
    const int corners = reach == Reach::outside ? 0 : taps.corners;
    for (int corner = 0; corner < corners; ++corner) {
      const Real* const weights = taps.weight + first_slot(taps, point) + corner * kLanes<Real>;
      for_each_pixel<kWidth>(taps, image, fill, point, corner,
                             [&](int i, Channels pixel) GRIDWARP_INLINE {
                               sums[i] = hn::MulAdd(hn::Set(tag, weights[i]), pixel, sums[i]);
                             });
    }
    transpose(tag, sums);
    if (reach != Reach::interior) {
      const auto covered = hn::LoadU(tag, taps.covered + point) > hn::Zero(tag);
      GRIDWARP_UNROLL
      for (int channel = 0; channel < kWidth; ++channel) {
        const auto uncovered = hn::Set(tag, taps.differentiated ? 0 : fill[channel]);
        sums[channel] = hn::IfThenElse(covered, sums[channel], uncovered);
      }
    }
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kWidth; ++channel) {
      hn::StoreU(sums[channel], tag, values[channel] + point);
    }
  }
}

template <int kWidth, class Real>
void dot_channels(const Taps<Real>& taps, const Real* image, const Real* fill, Rows<Real> values,
                  Real* dots) {
  const hn::CappedTag<Real, kWidth> tag;
  using Channels = hn::Vec<decltype(tag)>;
  for (int point = 0; point < taps.points; point += kWidth) {
    if (reach_of(taps, point) == Reach::outside) continue;
    prefetch_square<kWidth>(taps, image, values, point);
    Channels by_point[kWidth];
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kWidth; ++channel) {
      by_point[channel] = hn::LoadU(tag, values[channel] + point);
    }
    transpose(tag, by_point);
    for (int corner = 0; corner < taps.corners; ++corner) {
      Channels products[kWidth];
      for_each_pixel<kWidth>(taps, image, fill, point, corner,
                             [&](int i, Channels pixel)
                                 GRIDWARP_INLINE { products[i] = pixel * by_point[i]; });
      Real* const sums = dots + first_slot(taps, point) + corner * kLanes<Real>;
      hn::StoreU(hn::LoadU(tag, sums) + sum_each(tag, products), tag, sums);
    }
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
