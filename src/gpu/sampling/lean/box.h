// The box of adjacent pixels that one point reads. A corner is one tap on each axis, and x varies
// fastest among them.
#pragma once

#include <cmath>

#include "core/geometry.h"
#include "core/lane.h"
#include "gpu/sampling/lean/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

template <int kRank, class Filter>
struct Box {
  static constexpr int kTaps = Filter::kTaps;
  static constexpr int kCorners = power(kTaps, kRank);
  static constexpr unsigned kAllCorners = (1U << kCorners) - 1;

  // The offset from corner 0 to another, under these strides.
  template <int kCount>
  GRIDWARP_DEVICE static constexpr int step_to(int corner, const int (&stride)[kCount]) {
    int step = 0;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) step += tap_of<Filter>(corner, axis) * stride[axis];
    return step;
  }

  GRIDWARP_DEVICE static bool has(unsigned corners, int corner) {
    return (corners & (1U << corner)) != 0;
  }

  // Reads one channel, whose corner 0 is at `origin`. The corners that are left out are 0.
  template <class T>
  GRIDWARP_DEVICE static void read(const Planes<const T>& image, int origin, unsigned corners,
                                   T (&pixels)[kCorners]) {
    const T* const first = advanced(image.data, origin);
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      const T* const pixel = corner == 0 ? first : advanced(first, step_to(corner, image.stride));
      pixels[corner] = has(corners, corner) ? read_only(pixel) : T{};
    }
  }

  // Nearest copies the bits of its pixel.
  template <class T>
  GRIDWARP_DEVICE static T blend(const float (&weights)[kCorners], const T (&pixels)[kCorners]) {
    if constexpr (std::is_same_v<Filter, Nearest>) return pixels[0];
    float sum = 0;
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner)
      sum = std::fma(weights[corner], to_real<float>(pixels[corner]), sum);
    return from_real<T>(sum);
  }

  GRIDWARP_DEVICE void weigh(float (&weights)[kCorners]) const {
    float along[kRank][kTaps];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis)
      geometry::weights<Lane<float>, Filter>(fraction[axis], along[axis]);
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      weights[corner] = along[kRank - 1][tap_of<Filter>(corner, kRank - 1)];
      GRIDWARP_UNROLL
      for (int axis = kRank - 2; axis >= 0; --axis)
        weights[corner] *= along[axis][tap_of<Filter>(corner, axis)];
    }
  }

  // The derivative of the sum of weight * value by the position on one axis. The corners are summed
  // away an axis at a time, from the last.
  [[nodiscard]] GRIDWARP_DEVICE float slope(const float (&values)[kCorners], int by) const {
    float sums[kCorners];
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) sums[corner] = values[corner];
    GRIDWARP_UNROLL
    for (int axis = kRank - 1; axis >= 0; --axis) {
      const int left = axis == 0 ? 1 : axis == 1 ? kTaps : kTaps * kTaps;
      float weights[kTaps];
      geometry::weights<Lane<float>, Filter>(fraction[axis], axis == by ? 1 : 0, weights);
      GRIDWARP_UNROLL
      for (int corner = 0; corner < left; ++corner) {
        sums[corner] *= weights[0];
        GRIDWARP_UNROLL
        for (int tap = 1; tap < kTaps; ++tap)
          sums[corner] = std::fma(weights[tap], sums[corner + tap * left], sums[corner]);
      }
    }
    return sums[0];
  }

  int first[kRank];  // the pixel of corner 0, which may be a little outside the image
  float fraction[kRank];
  bool is_clamped[kRank];  // so the position has no effect on that axis
};

}  // namespace gridwarp::GRIDWARP_GPU
