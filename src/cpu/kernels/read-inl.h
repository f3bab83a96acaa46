// The movers that read an image. Each puts channels in the lanes where it can, and else points.
#pragma once

#include "cpu/kernels/read_channels-inl.h"
#include "cpu/kernels/read_points-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Calls by_channels(width, first channel, image) for each vector of adjacent channels, and
// by_points(taps per axis, channel) for each channel left over, once its taps are fetched.
template <class Real, class ByChannels, class ByPoints>
HWY_INLINE void read_source(const Taps<Real>& taps, const Slice& slice, Fetched<Real>& fetched,
                            const ByChannels& by_channels, const ByPoints& by_points) {
  int first_left = 0;
  if (slice.array.dtype == kDTypeOf<Real> && slice.array.channel_stride == 1) {
    const auto* const image = reinterpret_cast<const Real*>(slice.data());
    first_left = for_each_channel_vector<Real>(0, slice.channels, [&](auto width, int channel) {
      by_channels(width, channel, image + channel);
    });
  }
  visit_taps(taps.taps_per_axis, [&](auto width) {
    // Nearest copies bits, and never gets here.
    if constexpr (width > 1) {
      for (int channel = first_left; channel < slice.channels; ++channel) {
        fetch<width>(taps, slice, channel, fetched);
        by_points(width, channel);
      }
    }
  });
}

template <class Real>
void gather(const Taps<Real>& taps, const Source<Real>& source, Fetched<Real>& fetched,
            Rows<Real> values) {
  read_source(
      taps, source.slice, fetched,
      [&](auto width, int channel, const Real* image) {
        gather_channels<width>(taps, image, source.fill + channel,
                               {values[channel], values.stride});
      },
      [&](auto width, int channel) {
        gather_points<width>(taps, fetched.values, source.fill[channel], values[channel]);
      });
}

template <class Real>
void dot(const Taps<Real>& taps, const Source<Real>& source, Fetched<Real>& fetched,
         Rows<Real> values, Real* dots) {
  read_source(
      taps, source.slice, fetched,
      [&](auto width, int channel, const Real* image) {
        dot_channels<width>(taps, image, source.fill + channel, {values[channel], values.stride},
                            dots);
      },
      [&](auto width, int channel) {
        dot_points<width>(taps, fetched.values, source.fill[channel], values[channel], dots);
      });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
