// The geometry of a sample of deformable attention, for the lane types of core/geometry.h.
#pragma once

#include "core/geometry.h"

namespace gridwarp::geometry {

// With the roundings of grid_sample on the grid 2 * location - 1, so that a composition from that
// reads the same pixels, and has the same slopes on their borders.
template <class L>
GRIDWARP_PORTABLE typename L::Value position_of_location(typename L::Value location,
                                                         typename L::Real extent) {
  const auto coordinate = location + location - L::splat(1);
  return (coordinate + L::splat(1)) * L::splat(extent / 2) - L::splat(0.5);
}

// The linear taps of one sample on all axes. Bit a of a corner's number is its tap on axis a.
template <class L, int kRank>
class LinearBox {
 public:
  using Value = typename L::Value;
  static constexpr int kCorners = power(Linear::kTaps, kRank);

  AxisTaps<L, Linear> taps[kRank];

  GRIDWARP_PORTABLE void place(int axis, Value position, typename L::Real extent) {
    taps[axis] = axis_taps<L, Linear>(split<L>(position), {extent, Padding::zeros});
  }

  // The corner's weight, or its derivative by the position on the axis `by`.
  [[nodiscard]] GRIDWARP_PORTABLE Value weight(int corner, int by = -1) const {
    Value product = L::splat(1);
    for (int axis = 0; axis < kRank; ++axis) {
      Value of_tap[Linear::kTaps];
      weights<L, Linear>(taps[axis].fraction, axis == by ? 1 : 0, of_tap);
      product = product * of_tap[(corner >> axis) & 1];
    }
    return product;
  }

  // The sum over the corners of weight(corner, by) * values[corner].
  [[nodiscard]] GRIDWARP_PORTABLE Value blend(const Value (&values)[kCorners], int by = -1) const {
    Value sum = L::splat(0);
    for (int corner = 0; corner < kCorners; ++corner)
      sum = L::mul_add(weight(corner, by), values[corner], sum);
    return sum;
  }

  // Whether any corner is inside the level.
  [[nodiscard]] GRIDWARP_PORTABLE auto is_covered(const typename L::Real (&extent)[kRank]) const {
    auto meets = L::both(taps[0].pixel[1] >= L::splat(0), taps[0].pixel[0] < L::splat(extent[0]));
    for (int axis = 1; axis < kRank; ++axis) {
      meets = L::both(meets, L::both(taps[axis].pixel[1] >= L::splat(0),
                                     taps[axis].pixel[0] < L::splat(extent[axis])));
    }
    return meets;
  }
};

}  // namespace gridwarp::geometry
