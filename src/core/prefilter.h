// Turns pixels into the coefficients of the B-spline that passes through them, in place.
//
// On each axis, the spline at the whole positions is its coefficients blurred by a short symmetric
// filter. The inverse of that has a response of z^|distance| for each of one or two poles z, which
// is a recursion forward and then one backward.
//
// Under a periodic boundary rule the coefficients obey the same rule as the pixels. Under the
// others they only tend to it, so the caller adds a margin of one horizon, and filters under
// `reflection`.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/geometry.h"
#include "core/lane.h"

namespace gridwarp {

// The greater pole first. A second one of 0 is absent.
struct SplinePoles {
  double first;
  double second;
};

constexpr SplinePoles poles_of(Mode mode) {
  if (mode == Mode::spline2) return {-0.17157287525380990240, 0};
  if (mode == Mode::spline3) return {-0.26794919243112270647, 0};
  if (mode == Mode::spline4) return {-0.36134122590022017709, -0.01372542929733912136};
  return {-0.43057534709997379185, -0.04309628820326465382};
}

// The distance at which a pixel's part in a coefficient is a quarter of a rounding error.
inline int horizon_of(double pole, bool is_float64) {
  const int bits = (is_float64 ? 53 : 24) + 2;
  return pole == 0 ? 0 : static_cast<int>(std::ceil(-bits / std::log2(-pole)));
}

inline int horizon_of(Mode mode, bool is_float64) {
  return horizon_of(poles_of(mode).first, is_float64);
}

// What a back end is asked to do with a float32 or float64 array.
struct Prefilter {
  int rank;
  Mode mode;
  Padding padding;  // a periodic one
  bool is_transposed;
};

// Filters the lines along one axis, which must have at least two pixels.
template <class Real>
class LineFilter {
 public:
  LineFilter(const Prefilter& prefilter, std::int64_t length)
      : first_(poles_of(prefilter.mode).first),
        second_(poles_of(prefilter.mode).second),
        axis_{length, prefilter.padding},
        weighs_ends_(prefilter.is_transposed && prefilter.padding == Padding::mirror) {}

  // For kLines lines side by side: pixel k of line i is lines[k * stride + i].
  template <int kLines>
  GRIDWARP_PORTABLE void run(Real* lines, std::int64_t stride) const {
    // A period of `mirror` has each end pixel once and the others twice. But for that, the filter
    // is its own transpose.
    if (weighs_ends_) scale_ends<kLines>(lines, stride, 2);
    recur<kLines>(lines, stride, first_);
    if (second_.horizon > 0) recur<kLines>(lines, stride, second_);
    if (weighs_ends_) scale_ends<kLines>(lines, stride, 0.5);
  }

 private:
  struct Pole {
    explicit Pole(double exact)
        : z(static_cast<Real>(exact)),
          gain(static_cast<Real>((1 - double{z}) * (1 - double{z}))),
          horizon(horizon_of(exact, sizeof(Real) == 8)) {}

    Real z;
    Real gain;  // which leaves a constant line as it is
    int horizon;
  };

  template <int kLines>
  GRIDWARP_PORTABLE void recur(Real* lines, std::int64_t stride, const Pole pole) const {
    const std::int64_t length = axis_.extent;
    // What lies beyond each end, summed with falling powers of z.
    Real sums[kLines] = {};
    Real beyond[kLines] = {};
    for (int distance = pole.horizon; distance > 0; --distance) {
      const Real* const before = lines + pixel_at(-distance) * stride;
      const Real* const after = lines + pixel_at(length - 1 + distance) * stride;
      for (int line = 0; line < kLines; ++line) {
        sums[line] = before[line] + pole.z * sums[line];
        beyond[line] = after[line] + pole.z * beyond[line];
      }
    }
    for (std::int64_t pixel = 0; pixel < length; ++pixel) {
      Real* const row = lines + pixel * stride;
      for (int line = 0; line < kLines; ++line)
        row[line] = sums[line] = row[line] + pole.z * sums[line];
    }
    const Real end_gain = (1 - pole.z) / (1 + pole.z);
    Real* const last = lines + (length - 1) * stride;
    for (int line = 0; line < kLines; ++line)
      last[line] = sums[line] = end_gain * (sums[line] + pole.z * beyond[line]);
    for (std::int64_t pixel = length - 2; pixel >= 0; --pixel) {
      Real* const row = lines + pixel * stride;
      for (int line = 0; line < kLines; ++line)
        row[line] = sums[line] = pole.gain * row[line] + pole.z * sums[line];
    }
  }

  template <int kLines>
  GRIDWARP_PORTABLE void scale_ends(Real* lines, std::int64_t stride, Real factor) const {
    for (int line = 0; line < kLines; ++line) {
      lines[line] *= factor;
      lines[(axis_.extent - 1) * stride + line] *= factor;
    }
  }

  // The boundary rule, in integers.
  [[nodiscard]] GRIDWARP_PORTABLE std::int64_t pixel_at(std::int64_t index) const {
    const std::int64_t period = geometry::period_of(axis_);
    while (index < 0) index += period;
    while (index >= period) index -= period;
    return index < axis_.extent ? index : geometry::turn_of(axis_) - index;
  }

  Pole first_;
  Pole second_;
  geometry::Axis<Lane<std::int64_t>> axis_;
  bool weighs_ends_;
};

}  // namespace gridwarp
