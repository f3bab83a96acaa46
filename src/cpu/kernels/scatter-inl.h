// The mover that adds into an image, with a channel in each lane.
#pragma once

#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Adds `count` points of one vector. address(lane, corner) gives the sums of that corner's pixel.
template <int kChannels, int kCorners, int kVectorLanes, class Address>
HWY_INLINE void add_points(const double* weights, const double* values, int count,
                           const Address& address) {
  const hn::CappedTag<double, kChannels> tag;
  constexpr int kWidth = std::min(kChannels, kLanes<double>);
  for (int lane = 0; lane < count; ++lane) {
    hn::Vec<decltype(tag)> value[kChannels / kWidth];
    GRIDWARP_UNROLL
    for (int part = 0; part < kChannels / kWidth; ++part) {
      value[part] = hn::LoadU(tag, values + lane * kChannels + part * kWidth);
    }
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      const auto weight = hn::Set(tag, weights[corner * kVectorLanes + lane]);
      double* const pixel = address(lane, corner);
      GRIDWARP_UNROLL
      for (int part = 0; part < kChannels / kWidth; ++part) {
        double* const sums = pixel + part * kWidth;
        hn::StoreU(hn::MulAdd(weight, value[part], hn::LoadU(tag, sums)), tag, sums);
      }
    }
  }
}

template <int kChannels, int kCorners, class Real>
void scatter_block(const Taps<Real>& taps, const double* values, double* sums, std::int64_t spare) {
  using L = Simd<Real>;
  constexpr int kSlots = kCorners * kLanes<Real>;
  static_assert(kLanes<Real> <= kSparePixels);
  // Each lane has a spare pixel of its own, so that outside corners do not wait for each other.
  const auto spare_offsets =
      L::splat_offset(spare) + hn::Iota(Full<Offset<Real>>(), 0) * L::splat_offset(kChannels);
  double* stepped[kCorners];
  for (int corner = 0; corner < kCorners; ++corner) stepped[corner] = sums + taps.step[corner];

  for (int point = 0; point < taps.points; point += kLanes<Real>) {
    if (taps.reach[point] == Reach::outside) continue;
    const int first = point * kCorners;
    const int count = std::min(kLanes<Real>, taps.points - point);
    const double* const vector_values = values + point * kChannels;
    alignas(kCacheLine) double weights[kSlots];
    for (int slot = 0; slot < kSlots; ++slot) weights[slot] = taps.weight[first + slot];

    if (taps.reach[point] == Reach::interior) {
      // A local copy, which the stores cannot alias.
      alignas(kCacheLine) Offset<Real> offsets[kLanes<Real>];
      store(load(taps.offset + first), offsets);
      add_points<kChannels, kCorners, kLanes<Real>>(
          weights, vector_values, count,
          [&](int lane, int corner) GRIDWARP_INLINE { return stepped[corner] + offsets[lane]; });
    } else {
      alignas(kCacheLine) Offset<Real> offsets[kSlots];
      for (int slot = 0; slot < kSlots; slot += kLanes<Real>) {
        const auto inside = L::is_set(load(taps.inside + first + slot));
        store(L::select_offset(inside, load(taps.offset + first + slot), spare_offsets),
              offsets + slot);
      }
      add_points<kChannels, kCorners, kLanes<Real>>(
          weights, vector_values, count, [&](int lane, int corner) GRIDWARP_INLINE {
            return sums + offsets[corner * kLanes<Real> + lane];
          });
    }
  }
}

template <int kChannels, int kCorners = 1, class Real>
void scatter_corners(const Taps<Real>& taps, const double* values, double* sums,
                     std::int64_t spare) {
  if (taps.corners == kCorners) {
    scatter_block<kChannels, kCorners>(taps, values, sums, spare);
  } else if constexpr (kCorners < kMaxCorners) {
    scatter_corners<kChannels, kCorners == 16 ? 64 : 2 * kCorners>(taps, values, sums, spare);
  }
}

template <class Real>
void scatter(const Taps<Real>& taps, const double* values, int channels, double* sums,
             std::int64_t spare) {
  if (channels == 1) return scatter_corners<1>(taps, values, sums, spare);
  if (channels == 2) return scatter_corners<2>(taps, values, sums, spare);
  if (channels == 4) return scatter_corners<4>(taps, values, sums, spare);
  return scatter_corners<8>(taps, values, sums, spare);
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
