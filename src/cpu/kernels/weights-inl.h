// The weights of the corners, and their derivatives by the coordinates.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// One vector of points, whose corner weights are products of one weight from each axis.
template <class Real, int kRank, int kTaps>
class Stencil {
 public:
  using L = Simd<Real>;
  using Orders = std::array<int, kRank>;  // of the derivative along each axis
  static constexpr int kCorners = power(kTaps, kRank);

  HWY_INLINE Stencil(const Sampling& sampling, const Taps<Real>& taps, int point)
      : sampling_(sampling), taps_(taps), point_(point) {}

  [[nodiscard]] HWY_INLINE Vec<Real> gain(int axis) const {
    return taps_.reach[point_] == Reach::interior
               ? L::splat(static_cast<Real>(sampling_.scale[axis]))
               : load(taps_.gain[axis] + point_);
  }

  // Differentiating along each direction gives a sum of terms, one for each way to pick an axis
  // from every direction. Calls visit(orders, coefficient) for those that are not zero.
  template <class Visit>
  HWY_INLINE void for_each_term(Directions<Real> directions, const Visit& visit) const {
    const int terms = power(kRank, static_cast<int>(directions.size()));
    for (int term = 0; term < terms; ++term) {
      Orders orders{};
      auto coefficient = L::splat(1);
      int picks = term;
      for (const Rows<Real>& direction : directions) {
        const int axis = picks % kRank;
        picks /= kRank;
        ++orders[axis];
        coefficient = coefficient * load(direction[axis] + point_) * gain(axis);
      }
      if (*std::max_element(orders.begin(), orders.end()) < kTaps) visit(orders, coefficient);
    }
  }

  // Calls visit(corner, factor * weight) for each corner.
  template <int kAxis = kRank - 1, class Visit>
  HWY_INLINE void expand(const Orders& orders, Vec<Real> factor, const Visit& visit,
                         int corner = 0) const {
    Vec<Real> weights[kTaps];
    weigh_axis(kAxis, orders, weights);
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      if constexpr (kAxis == 0) {
        visit(corner * kTaps + tap, factor * weights[tap]);
      } else {
        expand<kAxis - 1>(orders, factor * weights[tap], visit, corner * kTaps + tap);
      }
    }
  }

  // The sum of weight * value over the corners, whose values are one vector each.
  template <int kAxis = kRank - 1>
  [[nodiscard]] HWY_INLINE Vec<Real> contract(const Orders& orders, const Real* values) const {
    if constexpr (kAxis < 0) {
      return load(values);
    } else {
      constexpr int kStride = power(kTaps, kAxis) * kLanes<Real>;
      Vec<Real> weights[kTaps];
      weigh_axis(kAxis, orders, weights);
      auto sum = weights[0] * contract<kAxis - 1>(orders, values);
      GRIDWARP_UNROLL
      for (int tap = 1; tap < kTaps; ++tap) {
        sum = hn::MulAdd(weights[tap], contract<kAxis - 1>(orders, values + tap * kStride), sum);
      }
      return sum;
    }
  }

 private:
  HWY_INLINE void weigh_axis(int axis, const Orders& orders, Vec<Real> (&weights)[kTaps]) const {
    geometry::weights<L, FilterWith<kTaps>>(load(taps_.fraction[axis] + point_), orders[axis], weights);
  }

  const Sampling& sampling_;
  const Taps<Real>& taps_;
  int point_;
};

template <class Real, int kRank, int kTaps>
void weigh_block(const Sampling& sampling, Directions<Real> directions, Taps<Real>& taps) {
  using L = Simd<Real>;
  using Corners = Stencil<Real, kRank, kTaps>;
  taps.differentiated = !directions.empty();
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    if (taps.reach[point] == Reach::outside) continue;
    const Corners stencil(sampling, taps, point);
    const Rows<Real> weights{taps.weight + point * Corners::kCorners, kLanes<Real>};
    if (directions.empty()) {
      stencil.expand({}, L::splat(1), [&](int corner, Vec<Real> weight) GRIDWARP_INLINE {
        store(weight, weights[corner]);
      });
      continue;
    }
    std::fill_n(weights.data, Corners::kCorners * kLanes<Real>, 0);
    stencil.for_each_term(directions, [&](const auto& orders, Vec<Real> coefficient) {
      stencil.expand(orders, coefficient, [&](int corner, Vec<Real> weight) GRIDWARP_INLINE {
        store(load(weights[corner]) + weight, weights[corner]);
      });
    });
  }
}

template <class Real, int kRank, int kTaps>
void slope_block(const Sampling& sampling, Directions<Real> directions, const Taps<Real>& taps,
                 const Real* dots, Rows<Real> gradient) {
  using L = Simd<Real>;
  using Corners = Stencil<Real, kRank, kTaps>;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    const Corners stencil(sampling, taps, point);
    const Real* const values = dots + point * Corners::kCorners;
    Vec<Real> sums[kRank];
    for (Vec<Real>& sum : sums) sum = L::splat(0);
    if (directions.empty()) {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        typename Corners::Orders orders{};
        orders[axis] = 1;
        sums[axis] = stencil.contract(orders, values);
      }
    } else {
      stencil.for_each_term(directions, [&](const auto& term_orders, Vec<Real> coefficient) {
        for (int axis = 0; axis < kRank; ++axis) {
          auto orders = term_orders;
          if (++orders[axis] == kTaps) continue;
          sums[axis] = hn::MulAdd(coefficient, stencil.contract(orders, values), sums[axis]);
        }
      });
    }
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      // A coordinate with no effect gets exactly 0, whatever the data holds.
      const auto gain = stencil.gain(axis);
      store(hn::IfThenZeroElse(gain == L::splat(0), gain * sums[axis]), gradient[axis] + point);
    }
  }
}

template <class Real>
void weigh(const Sampling& sampling, Directions<Real> directions, Taps<Real>& taps) {
  // A fraction that has rounded up to 1 is kept below it at an edge. A close vote must not depend
  // on that.
  const auto below_one = Simd<Real>::splat(1 - std::numeric_limits<Real>::epsilon() / 2);
  for (int axis = 0; axis < sampling.rank && sampling.mode == Mode::label; ++axis) {
    for (Real* at = taps.fraction[axis]; at < taps.fraction[axis] + taps.points; at += kLanes<Real>)
      store(hn::Min(load(at), below_one), at);
  }
  visit_stencil(sampling.rank, sampling.taps_per_axis(), [&](auto rank, auto width) {
    weigh_block<Real, rank, width>(sampling, directions, taps);
  });
}

// Nearest has no slope, and never gets here.
template <class Real>
void slope(const Sampling& sampling, Directions<Real> directions, const Taps<Real>& taps,
           const Real* dots, Rows<Real> gradient) {
  visit_stencil(sampling.rank, sampling.taps_per_axis(), [&](auto rank, auto width) {
    if constexpr (width > 1) {
      slope_block<Real, rank, width>(sampling, directions, taps, dots, gradient);
    }
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
