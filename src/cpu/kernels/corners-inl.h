// From the taps of one vector of points to its corners, whose weights are products of one weight
// from each axis. The movers that use corners know neither the rank nor the filter.
#pragma once

#include "cpu/kernels/taps-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real, int kRank, class Filter>
class Stencil {
 public:
  using L = Simd<Real>;
  using Value = Vec<Real>;
  using Offsets = typename L::Offsets;

  static HWY_FLATTEN void find_offsets(const Taps<Real>& taps, const Window& window, int point,
                                       Corners<Real>& corners) {
    const bool is_interior = region_of(taps, point) == Region::interior;
    const auto items = item_offsets(taps, window.item_stride, point);
    Offsets first[kRank];
    auto offset = items;
    auto sign = L::splat_offset(0);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      first[axis] = load(taps.pixel[axis][0] + point) - L::splat_offset(window.origin[axis]);
      sign = hn::Or(sign, L::range_sign(first[axis], L::splat_offset(window.size[axis] - kTaps)));
      offset = offset + first[axis] * L::splat_offset(window.stride[axis]);
    }
    corners.all_inside = is_interior && L::all(L::is_in_range(sign));
    if (corners.all_inside) return store(offset, corners.offset[0]);

    Offsets offsets[kRank][kTaps];
    Offsets signs[kRank][kTaps];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        const auto pixel = is_interior ? first[axis] + L::splat_offset(tap)
                                       : load(taps.pixel[axis][tap] + point) -
                                             L::splat_offset(window.origin[axis]);
        signs[axis][tap] = L::range_sign(pixel, L::splat_offset(window.size[axis] - 1));
        offsets[axis][tap] = pixel * L::splat_offset(window.stride[axis]);
      }
    }
    const auto spare = hn::Iota(Full<Offset<Real>>(), 0) * L::splat_offset(window.spare_step);
#pragma GCC unroll 8
    for (int corner = 0; corner < kCorners; ++corner) {
      offset = items;
      sign = L::splat_offset(0);
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        offset = offset + offsets[axis][tap_of(corner, axis)];
        sign = hn::Or(sign, signs[axis][tap_of(corner, axis)]);
      }
      store(L::select_offset(L::is_in_range(sign), offset, spare), corners.offset[corner]);
      store(L::select_offset(L::is_in_range(sign), L::splat_offset(1), L::splat_offset(0)),
            corners.inside[corner]);
    }
  }

  static void find_steps(const Window& window, Corners<Real>& corners) {
    corners.count = kCorners;
    for (int corner = 0; corner < kCorners; ++corner) {
      corners.step[corner] = 0;
      for (int axis = 0; axis < kRank; ++axis)
        corners.step[corner] += tap_of(corner, axis) * window.stride[axis];
    }
  }

  static HWY_FLATTEN void find_weights(const Block<Real>& block, int point,
                                       Corners<Real>& corners) {
    if (block.directions.empty()) {
      return expand(Weights(block, point, {}), L::splat(1),
                    [&](int corner, Value weight)
                        GRIDWARP_INLINE { store(weight, corners.weight[corner]); });
    }
    for (int corner = 0; corner < kCorners; ++corner) store(L::splat(0), corners.weight[corner]);
    for_each_term(block, point, [&](const Orders& orders, Value coefficient) GRIDWARP_INLINE {
      expand(Weights(block, point, orders), coefficient,
             [&](int corner, Value weight) GRIDWARP_INLINE {
               store(load(corners.weight[corner]) + weight, corners.weight[corner]);
             });
    });
  }

  // The derivatives, by the fractions, of the sum of weight * dots[corner].
  static HWY_FLATTEN void differentiate(const Block<Real>& block, int point, const Value* dots,
                                        Value* slopes) {
    for (int axis = 0; axis < kRank; ++axis) slopes[axis] = L::splat(0);
    if (block.directions.empty() && kCorners <= kMostUnrolledCorners) {
      return repeat<kRank>([&](auto axis) GRIDWARP_INLINE {
        Orders orders{};
        orders[axis] = 1;
        slopes[axis] = contract(Weights(block, point, orders), dots);
      });
    }
    for_each_term(block, point, [&](const Orders& term, Value coefficient) GRIDWARP_INLINE {
      HWY_UNROLL(1)
      for (int axis = 0; axis < kRank; ++axis) {
        Orders orders = term;
        if (++orders[axis] > Filter::kDegree) continue;
        slopes[axis] =
            hn::MulAdd(coefficient, contract(Weights(block, point, orders), dots), slopes[axis]);
      }
    });
  }

 private:
  using Orders = std::array<int, kRank>;  // of the derivative along each axis
  static constexpr int kTaps = Filter::kTaps;
  static constexpr int kCorners = power(kTaps, kRank);
  static constexpr int kMostUnrolledCorners = 16;

  static constexpr int tap_of(int corner, int axis) { return corner / power(kTaps, axis) % kTaps; }

  struct Weights {
    HWY_INLINE Weights(const Block<Real>& block, int point, const Orders& orders) {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        geometry::weights<L, Filter>(load(block.taps.fraction[axis] + point), orders[axis],
                                     of_axis[axis]);
      }
    }

    Value of_axis[kRank][kTaps];
  };

  // Differentiating along each direction gives a sum of terms, one for each way to pick an axis
  // from every direction. Calls visit(orders, coefficient) for those that are not zero.
  template <class Visit>
  static HWY_INLINE void for_each_term(const Block<Real>& block, int point, const Visit& visit) {
    const int terms = power(kRank, static_cast<int>(block.directions.size()));
    for (int term = 0; term < terms; ++term) {
      Orders orders{};
      auto coefficient = L::splat(1);
      int picks = term;
      for (const Rows<Real>& direction : block.directions) {
        const int axis = picks % kRank;
        picks /= kRank;
        ++orders[axis];
        coefficient = coefficient * load(direction[axis] + point) * gain_of(block, axis, point);
      }
      if (*std::max_element(orders.begin(), orders.end()) <= Filter::kDegree)
        visit(orders, coefficient);
    }
  }

  // Calls visit(corner, factor * weight) for each corner.
  template <int kAxis = kRank - 1, class Visit>
  static HWY_INLINE void expand(const Weights& weights, Value factor, const Visit& visit,
                                int corner = 0) {
    if constexpr (kAxis < 0) {
      visit(corner, factor);
    } else {
      for (int tap = 0; tap < kTaps; ++tap)
        expand<kAxis - 1>(weights, factor * weights.of_axis[kAxis][tap], visit,
                          corner * kTaps + tap);
    }
  }

  // The sum of weight * value over the corners.
  template <int kAxis = kRank - 1>
  static HWY_INLINE Value contract(const Weights& weights, const Value* values) {
    if constexpr (kAxis < 0) {
      return *values;
    } else {
      auto sum = L::splat(0);
      for (int tap = 0; tap < kTaps; ++tap) {
        sum = hn::MulAdd(weights.of_axis[kAxis][tap],
                         contract<kAxis - 1>(weights, values + tap * power(kTaps, kAxis)), sum);
      }
      return sum;
    }
  }
};

// The corners of one vector after another, by the Stencil of the block's rank and filter.
template <class Real>
class CornerWalk {
 public:
  HWY_NOINLINE CornerWalk(const Block<Real>& block, const Window& window, Corners<Real>& corners)
      : block_(block), window_(window), corners_(corners) {
    visit_stencil(block.sampling, [&]<class Filter>(auto rank, Filter) {
      using Own = Stencil<Real, rank, Filter>;
      Own::find_steps(window, corners);
      find_offsets_ = Own::find_offsets;
      find_weights_ = Own::find_weights;
      differentiate_ = Own::differentiate;
    });
  }

  // For a vector that is not outside.
  void find_corners(int point) const {
    find_offsets_(block_.taps, window_, point, corners_);
    find_weights_(block_, point, corners_);
  }

  // Finds the corners of each vector that is not outside, and calls visit(its first point).
  template <class Visit>
  HWY_INLINE void for_each_vector(const Visit& visit) const {
    for (int point = 0; point < block_.taps.points; point += kLanes<Real>) {
      if (region_of(block_.taps, point) == Region::outside) continue;
      find_corners(point);
      visit(point);
    }
  }

  // The slopes of a vector that is not outside, by its fractions. add_dots(dots) adds the sum over
  // channels of value * pixel, for each corner.
  template <class AddDots>
  HWY_INLINE void differentiate(int point, Vec<Real>* slopes, const AddDots& add_dots) const {
    find_offsets_(block_.taps, window_, point, corners_);
    Vec<Real> dots[kMaxCorners];
    for (int corner = 0; corner < corners_.count; ++corner) dots[corner] = Simd<Real>::splat(0);
    add_dots(dots);
    differentiate_(block_, point, dots, slopes);
  }

 private:
  const Block<Real>& block_;
  const Window& window_;
  Corners<Real>& corners_;
  void (*find_offsets_)(const Taps<Real>&, const Window&, int, Corners<Real>&) = nullptr;
  void (*find_weights_)(const Block<Real>&, int, Corners<Real>&) = nullptr;
  void (*differentiate_)(const Block<Real>&, int, const Vec<Real>*, Vec<Real>*) = nullptr;
};

template <class Real>
void for_each_vector_of_corners(const Block<Real>& block, const Window& window,
                                const CornerVisit<Real>& visit) {
  Corners<Real> corners;
  CornerWalk<Real>(block, window, corners).for_each_vector([&](int point) {
    visit(corners, point, std::min(kLanes<Real>, block.taps.points - point));
  });
}

// Sets the slopes of a block. find(point, own) gives those of one vector that is not outside.
template <class Real, class Find>
HWY_INLINE void set_slopes(const Block<Real>& block, Rows<Real> slopes, const Find& find) {
  for (int point = 0; point < block.taps.points; point += kLanes<Real>) {
    Vec<Real> own[kMaxSpatialRank];
    set_to_zero(own);
    if (region_of(block.taps, point) != Region::outside) find(point, own);
    for (int axis = 0; axis < block.sampling.rank; ++axis) store(own[axis], slopes[axis] + point);
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
