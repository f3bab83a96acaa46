// The movers that read an image. Each puts channels in the lanes where it can, and else points.
#pragma once

#include "cpu/kernels/read_channels-inl.h"
#include "cpu/kernels/read_points-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Calls by_channels(width, first channel, image) for each vector of adjacent channels, and
// by_points(taps per axis, corners, channel) for each channel left over, once its taps are fetched.
template <class Real, class ByChannels, class ByPoints>
HWY_INLINE void read_source(const Taps<Real>& taps, const Slice& slice, Rows<Real> values,
                            Fetched<Real>& fetched, const ByChannels& by_channels,
                            const ByPoints& by_points) {
  int first_left = 0;
  if (slice.array.dtype == kDTypeOf<Real> && slice.array.channel_stride == 1) {
    const auto* const image = reinterpret_cast<const Real*>(slice.data());
    first_left = for_each_channel_vector<Real>(0, slice.channels, [&](auto width, int channel) {
      by_channels(width, channel, image + channel);
    });
  }
  visit_stencil(taps.rank, taps.taps_per_axis, [&](auto rank, auto width) {
    // Nearest copies bits, and never gets here.
    if constexpr (width > 1) {
      constexpr int kCorners = power(width, rank);
      for (int channel = first_left; channel < slice.channels; ++channel) {
        Upcoming upcoming;
        upcoming.fill(reinterpret_cast<std::uintptr_t>(values[channel]) +
                      taps.points * sizeof(Real));
        if (channel == first_left)
          std::copy_n(taps.next_coordinates.begin(), rank(), upcoming.begin());
        fetch<width, kCorners>(taps, slice, channel, upcoming, fetched);
        by_points(width, Constant<kCorners>(), channel);
      }
    }
  });
}

template <class Real>
void gather(const Taps<Real>& taps, const Source<Real>& source, Fetched<Real>& fetched,
            Rows<Real> values) {
  read_source(
      taps, source.slice, values, fetched,
      [&](auto width, int channel, const Real* image) {
        gather_channels<width>(taps, image, source.fill + channel,
                               {values[channel], values.stride});
      },
      [&](auto width, auto corners, int channel) {
        gather_points<width, corners>(taps, fetched.values, source.fill[channel], values[channel]);
      });
}

template <class Real>
void dot(const Taps<Real>& taps, const Source<Real>& source, Fetched<Real>& fetched,
         Rows<Real> values, Real* dots) {
  read_source(
      taps, source.slice, values, fetched,
      [&](auto width, int channel, const Real* image) {
        dot_channels<width>(taps, image, source.fill + channel, {values[channel], values.stride},
                            dots);
      },
      [&](auto width, auto corners, int channel) {
        dot_points<width, corners>(taps, fetched.values, source.fill[channel], values[channel],
                                   dots);
      });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
