// A vector of points as boxes of adjacent pixels, which are summed one axis after another. Nothing
// is stored for a corner. At an edge, the box is moved into the image and the weights within the
// box.
#pragma once

#include "cpu/kernels/geometry-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real, int kRank, int kTaps, bool kEdge>
class Box {
 public:
  using L = Simd<Real>;
  using Value = Vec<Real>;
  static constexpr bool kIsEdge = kEdge;

  HWY_INLINE Box(const Cells<Real>& cells, int point) {
    if constexpr (kEdge) {
      auto offset = cells.positions.has_later_items ? load(cells.positions.item_offset + point)
                                                    : L::splat_offset(0);
      covered_ = L::splat(1);
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        offset = offset +
                 L::to_offset(fit(cells, axis, point)) * L::splat_offset(cells.window.stride[axis]);
      }
      Offset<Real> lanes[kLanes<Real>];
      store(offset, lanes);
      keep_offsets(lanes);
    } else {
      keep_offsets(cells.taps.offset + point * power(kTaps, kRank));
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        const auto fraction = load(cells.taps.fraction[axis] + point);
        geometry::weights<L, FilterWith<kTaps>>(fraction, 0, weights_[0][axis]);
        geometry::weights<L, FilterWith<kTaps>>(fraction, 1, weights_[1][axis]);
      }
    }
  }

  // Of the box's first pixel.
  [[nodiscard]] HWY_INLINE std::int64_t offset(int lane) const { return offsets_[lane]; }

  // load_row(row, pixels) gives one row of each box, as pixels[channel][tap].
  template <int kChannels, class LoadRow>
  HWY_INLINE void interpolate(const LoadRow& load_row, const Real* fill,
                              Value (&values)[kChannels]) const {
    sum_values<kRank - 1>(load_row, fill, 0, values);
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kChannels && kEdge; ++channel) {
      values[channel] = L::select(L::is_set(covered_), values[channel], L::splat(fill[channel]));
    }
  }

  // The derivatives of one channel by the fractions, and then its value.
  template <int kAxis = kRank - 1, class LoadRow>
  HWY_INLINE void differentiate(const LoadRow& load_row, Real fill, Value (&results)[kAxis + 2],
                                int row = 0) const {
    Value inner[kAxis + 1][kTaps];
    if constexpr (kAxis == 0) {
      load_row(row, inner);
    } else {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        Value parts[kAxis + 1];
        differentiate<kAxis - 1>(load_row, fill, parts, row * kTaps + tap);
        GRIDWARP_UNROLL
        for (int part = 0; part <= kAxis; ++part) inner[part][tap] = parts[part];
      }
    }
    // The slope of the fill value is 0, unless it is not finite.
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kAxis; ++axis)
      results[axis] = sum_along<0>(kAxis, inner[axis], fill * 0);
    results[kAxis] = sum_along<1>(kAxis, inner[kAxis], fill);
    results[kAxis + 1] = sum_along<0>(kAxis, inner[kAxis], fill);
  }

  // From a derivative by the fraction to one by the coordinate. One with no effect gets exactly 0.
  [[nodiscard]] HWY_INLINE Value by_coordinate(const Sampling& sampling, int axis,
                                               Value slope) const {
    auto gain = L::splat(static_cast<Real>(sampling.scale[axis]));
    if constexpr (kEdge) gain = gain * gain_[axis] * covered_;
    return hn::IfThenZeroElse(gain == L::splat(0), gain * slope);
  }

 private:
  HWY_INLINE void keep_offsets(const Offset<Real>* offsets) {
    GRIDWARP_UNROLL
    for (int lane = 0; lane < kLanes<Real>; ++lane) offsets_[lane] = offsets[lane];
  }

  // Returns the box's first pixel on that axis.
  HWY_INLINE Value fit(const Cells<Real>& cells, int axis, int point) {
    const auto rule = axis_of<Real>(cells.sampling, axis);
    const auto along = geometry::axis_taps<L, FilterWith<kTaps>>(
        cell_of(cells.positions, cells.positions.has_base, axis, point), rule);
    const auto zero = L::splat(0);
    Value weights[2][kTaps];
    geometry::weights<L, FilterWith<kTaps>>(along.fraction, 0, weights[0]);
    geometry::weights<L, FilterWith<kTaps>>(along.fraction, 1, weights[1]);
    auto start = L::splat(rule.extent - kTaps);
    GRIDWARP_UNROLL
    for (const Value& pixel : along.pixel) start = L::min(start, pixel);
    start = L::max(start, zero);
    gain_[axis] = along.gain;
    if constexpr (kTaps == 2) {
      if (HWY_LIKELY(!rule.avoids_fill)) {
        place_pair(axis, along.pixel[0] - start, weights);
        return start;
      }
    }
    place_taps(axis, along, start, rule.extent, weights);
    return start;
  }

  // Two taps that are not the box's own are one pixel of it and the fill value, or both outside.
  HWY_INLINE void place_pair(int axis, Value shift, const Value (&weights)[2][kTaps]) {
    const auto zero = L::splat(0);
    const auto is_shifted = hn::Not(shift == zero);
    is_used_[axis][0] = shift <= zero;
    is_used_[axis][1] = shift >= zero;
    is_used_[axis][2] = is_shifted;
    GRIDWARP_UNROLL
    for (int order = 0; order < 2; ++order) {
      weights_[order][axis][0] = L::select(is_shifted, weights[order][1], weights[order][0]);
      weights_[order][axis][1] = L::select(is_shifted, weights[order][0], weights[order][1]);
      fill_weights_[order][axis] =
          L::select(is_used_[axis][0], weights[order][0], weights[order][1]);
    }
    covered_ = hn::IfThenElseZero(L::abs(shift) <= L::splat(1), covered_);
  }

  // Each tap goes to its place in the box, or to place kTaps if it reads the fill value.
  HWY_INLINE void place_taps(int axis, const geometry::AxisTaps<L, FilterWith<kTaps>>& along, Value start,
                             Real extent, const Value (&weights)[2][kTaps]) {
    const auto zero = L::splat(0);
    Value places[kTaps];
    auto lowest = L::splat(kTaps);
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const auto is_inside = L::both(along.pixel[tap] >= zero, along.pixel[tap] < L::splat(extent));
      places[tap] = L::select(is_inside, L::min(along.pixel[tap] - start, L::splat(kTaps - 1)),
                              L::splat(kTaps));
      lowest = L::min(lowest, places[tap]);
    }
    GRIDWARP_UNROLL
    for (int place = 0; place <= kTaps; ++place) {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        const auto is_here = places[tap] == L::splat(static_cast<Real>(place));
        is_used_[axis][place] = tap == 0 ? is_here : hn::Or(is_used_[axis][place], is_here);
        GRIDWARP_UNROLL
        for (int order = 0; order < 2; ++order) {
          Value& sum = place < kTaps ? weights_[order][axis][place] : fill_weights_[order][axis];
          const auto weight = hn::IfThenElseZero(is_here, weights[order][tap]);
          sum = tap == 0 ? weight : sum + weight;
        }
      }
    }
    covered_ = hn::IfThenElseZero(lowest < L::splat(kTaps), covered_);
  }

  template <int kOrder>
  [[nodiscard]] HWY_INLINE Value sum_along(int axis, const Value (&values)[kTaps],
                                           Real fill) const {
    if constexpr (!kEdge && kTaps == 2 && kOrder == 1) return values[1] - values[0];
    // A weight of 0 would not keep out a value that is not finite.
    const auto used = [&](int place, Value value) GRIDWARP_INLINE {
      if constexpr (kEdge) return hn::IfThenElseZero(is_used_[axis][place], value);
      return value;
    };
    auto sum = weights_[kOrder][axis][0] * used(0, values[0]);
    GRIDWARP_UNROLL
    for (int tap = 1; tap < kTaps; ++tap)
      sum = hn::MulAdd(weights_[kOrder][axis][tap], used(tap, values[tap]), sum);
    if constexpr (kEdge)
      sum = hn::MulAdd(fill_weights_[kOrder][axis], used(kTaps, L::splat(fill)), sum);
    return sum;
  }

  template <int kAxis, int kChannels, class LoadRow>
  HWY_INLINE void sum_values(const LoadRow& load_row, const Real* fill, int row,
                             Value (&sums)[kChannels]) const {
    Value inner[kChannels][kTaps];
    if constexpr (kAxis == 0) {
      load_row(row, inner);
    } else {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        sum_values<kAxis - 1>(load_row, fill, row * kTaps + tap, sums);
        GRIDWARP_UNROLL
        for (int channel = 0; channel < kChannels; ++channel) inner[channel][tap] = sums[channel];
      }
    }
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kChannels; ++channel)
      sums[channel] = sum_along<0>(kAxis, inner[channel], fill[channel]);
  }

  Value weights_[2][kRank][kTaps];  // by the order of derivative
  std::int64_t offsets_[kLanes<Real>];
  // The rest is for edges.
  Value fill_weights_[2][kRank];
  typename L::Mask is_used_[kRank][kTaps + 1];
  Value gain_[kRank];
  Value covered_;
};

// Whether no point of a vector has a tap inside. It may miss some that have none.
template <int kRank, class Real>
HWY_INLINE bool is_far_outside(const Cells<Real>& cells, int point) {
  using L = Simd<Real>;
  if (cells.sampling.padding != Padding::zeros) return false;
  auto is_near = hn::FirstN(Full<Real>(), kLanes<Real>);
  GRIDWARP_UNROLL
  for (int axis = 0; axis < kRank; ++axis) {
    const auto whole = cell_of(cells.positions, cells.positions.has_base, axis, point).whole;
    is_near = L::both(is_near,
                      L::both(whole > L::splat(-3),
                              whole <= L::splat(static_cast<Real>(cells.sampling.extent[axis]))));
  }
  return hn::AllFalse(Full<Real>(), is_near);
}

// Calls inside(point, box) or outside(point) for each vector of a block. Those at an edge come
// last, in a loop of their own, which would otherwise take the registers of the common one.
template <int kRank, int kTaps, class Real, class Inside, class Outside>
HWY_INLINE void for_each_box(const Cells<Real>& cells, const Inside& inside,
                             const Outside& outside) {
  const Taps<Real>& taps = cells.taps;
  const int points = taps.points;
  const PerAxis<std::uintptr_t> next_coordinates = taps.next_coordinates;
  for (int point = 0; point < points; point += kLanes<Real>) {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis)
      prefetch(next_coordinates[axis] + point * sizeof(Real));
    if (HWY_LIKELY(taps.reach[point] == Reach::interior))
      inside(point, Box<Real, kRank, kTaps, false>(cells, point));
  }
  for (int point = 0; point < points && !taps.all_interior; point += kLanes<Real>) {
    if (taps.reach[point] == Reach::interior) continue;
    if (is_far_outside<kRank>(cells, point)) {
      outside(point);
    } else {
      inside(point, Box<Real, kRank, kTaps, true>(cells, point));
    }
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
