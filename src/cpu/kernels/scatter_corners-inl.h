// The general scatter. It adds each corner to the sums of a tile, with a channel in each lane.
#pragma once

#include "cpu/kernels/corners-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Leaves one vector of points in `to`, with kWidth channels of each side by side. Channels beyond
// the last repeat it: they are summed too, and dropped.
template <int kWidth, class Real>
HWY_INLINE void interleave(Rows<Real> values, int channels, Real* to) {
  const auto row = [&](int channel)
                       GRIDWARP_INLINE { return values[std::min(channel, channels - 1)]; };
  if constexpr (kWidth <= 4) {
    Vec<Real> vectors[kWidth];
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kWidth; ++channel) vectors[channel] = load(row(channel));
    store_interleaved(Full<Real>(), vectors, to);
  } else {
    constexpr int kSide = std::min(kWidth, kLanes<Real>);
    const hn::CappedTag<Real, kSide> tag;
    for (int point = 0; point < kLanes<Real>; point += kSide) {
      for (int channel = 0; channel < kWidth; channel += kSide) {
        hn::Vec<decltype(tag)> square[kSide];
        GRIDWARP_UNROLL
        for (int index = 0; index < kSide; ++index)
          square[index] = hn::LoadU(tag, row(channel + index) + point);
        transpose(tag, square);
        GRIDWARP_UNROLL
        for (int index = 0; index < kSide; ++index)
          hn::StoreU(square[index], tag, to + (point + index) * kWidth + channel);
      }
    }
  }
}

// The same for sums of a wider type.
template <int kWidth, class Real>
  requires std::is_same_v<Real, float>
HWY_INLINE void interleave(Rows<Real> values, int channels, double* to) {
  alignas(kCacheLine) Real narrow[kWidth * kLanes<Real>];
  interleave<kWidth>(values, channels, narrow);
  std::ranges::copy(narrow, to);
}

// `from` itself if it has the type of `room`, or else a converted copy in there.
template <int kCount, class Real, class Sum>
HWY_INLINE const Sum* as_sums(const Real* from, Sum (&room)[kCount]) {
  if constexpr (std::is_same_v<Real, Sum>) {
    return from;
  } else {
    std::copy_n(from, kCount, room);
    return room;
  }
}

// Lanes beyond the block's last point add their values of 0.
template <int kWidth, class Real, class Sum>
void scatter_corners(const Block<Real>& block, const Window& window, Rows<Real> values,
                     int channels, Sum* sums) {
  static_assert(kLanes<Real> <= kSparePixels);
  constexpr int kPart = std::min(kWidth, kLanes<Sum>);
  const hn::CappedTag<Sum, kPart> tag;
  Corners<Real> corners;
  const CornerWalk<Real> walk(block, window, corners);
  for (int point = 0; point < block.taps.points; point += kLanes<Real>) {
    if (region_of(block.taps, point) == Region::outside) continue;
    walk.find_offsets(point);
    walk.find_weights(point);
    for (int channel = 0; channel < channels; ++channel)
      prefetch_next_block(values[channel] + point, kBlockPoints);
    alignas(kCacheLine) Sum addends[kWidth * kLanes<Real>];
    interleave<kWidth>(values.from_point(point), channels, addends);
    for (int part = 0; part < kWidth; part += kPart) {
      hn::Vec<decltype(tag)> of_lane[kLanes<Real>];
      GRIDWARP_UNROLL
      for (int lane = 0; lane < kLanes<Real>; ++lane)
        of_lane[lane] = hn::LoadU(tag, addends + lane * kWidth + part);
      // Corner by corner, since neighbouring points then add to different pixels, and no load waits
      // for the store before it.
      for (int corner = 0, count = corners.count; corner < count; ++corner) {
        Sum room[kLanes<Real>];
        const Sum* const weights = as_sums(corners.weight[corner], room);
        const Offset<Real>* const offsets = corners.offsets_of(corner);
        Sum* const start = opaque(sums + corners.step_of(corner) + part);
        GRIDWARP_UNROLL
        for (int lane = 0; lane < kLanes<Real>; ++lane) {
          Sum* const pixel = start + offsets[lane];
          hn::StoreU(hn::MulAdd(hn::Set(tag, weights[lane]), of_lane[lane], hn::LoadU(tag, pixel)),
                     tag, pixel);
        }
      }
    }
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
