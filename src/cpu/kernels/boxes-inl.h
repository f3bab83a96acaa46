// From taps to boxes. See Boxes.
#pragma once

#include "cpu/kernels/taps-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Where the weights of one axis of the image go, with a row for each tap.
template <class Real>
HWY_INLINE Rows<Real> weight_rows(const BoxRequest<Real>& request, int order, int axis, int taps) {
  const Rows<Real> rows{request.boxes.weight[order][request.layout.swapped(axis)][0],
                        kRowStride<Real>};
  return request.layout.is_flipped(axis) ? rows.reversed(taps) : rows;
}

template <class Filter, int kOrder, class Real>
HWY_INLINE void store_weights(Vec<Real> fraction, Rows<Real> rows) {
  Vec<Real> weights[Filter::kTaps];
  geometry::weights<Simd<Real>, Filter, kOrder>(fraction, weights);
  repeat<Filter::kTaps>([&](auto tap) GRIDWARP_INLINE { store(weights[tap], rows[tap]); });
}

// As if all vectors were interior.
template <class Filter, class Real>
HWY_NOINLINE HWY_FLATTEN void weigh_slopes(const Taps<Real>& taps, const BoxRequest<Real>& request,
                                           int axis) {
  const Rows<Real> rows = weight_rows(request, 1, axis, Filter::kTaps);
  for_each_vector<Real>(taps.points, [&](int point) GRIDWARP_INLINE {
    store_weights<Filter, 1>(load(taps.fraction[axis] + point), rows.from_column(point));
  });
}

// A weight of NaN leaves its point to the general reader.
template <class Real>
HWY_INLINE void poison_unless(typename Simd<Real>::Mask is_right, Real* weights) {
  const auto nan = Simd<Real>::splat(std::numeric_limits<Real>::quiet_NaN());
  store(hn::IfThenElse(is_right, load(weights), nan), weights);
}

// Sums the weights of the corners outside. Their part in the slopes is left to the general reader.
template <class Filter, class Real>
HWY_NOINLINE void weigh_fill(const Sampling& sampling, const Taps<Real>& taps,
                             const BoxRequest<Real>& request) {
  using L = Simd<Real>;
  for (const int point : taps.edges) {
    auto fill_weight = L::splat(0);
    auto reads_fill = L::splat(0);
    for (int axis = 0; axis < sampling.rank; ++axis) {
      Vec<Real> weights[Filter::kTaps];
      geometry::weights<L, Filter>(load(taps.fraction[axis] + point), weights);
      const auto last = L::splat_offset(sampling.extent[axis] - 1);
      auto inner_weight = L::splat(0);
      auto outer_weight = L::splat(0);
      for (int tap = 0; tap < Filter::kTaps; ++tap) {
        const auto is_inside =
            L::is_in_range(L::range_sign(load(taps.pixel[axis][tap] + point), last));
        inner_weight = inner_weight + hn::IfThenElseZero(is_inside, weights[tap]);
        outer_weight = outer_weight + hn::IfThenZeroElse(is_inside, weights[tap]);
        reads_fill = L::select(is_inside, reads_fill, L::splat(1));
      }
      fill_weight = hn::MulAdd(inner_weight, fill_weight, outer_weight);
    }
    store(fill_weight, request.boxes.fill_weight + point);
    store(reads_fill, request.boxes.reads_fill + point);
    if (request.with_slopes)
      poison_unless(reads_fill == L::splat(0), request.boxes.weight[1][0][0] + point);
  }
}

// Along one axis, picks the box that starts in [0, highest] and nearest to the lowest tap. It has
// every tap that is inside, if they are neighbours. Returns its start, and counts the taps from
// there.
template <class Offsets, int kTaps>
HWY_INLINE Offsets fit_box(Offsets (&pixel)[kTaps], Offsets highest) {
  auto start = highest;
  repeat<kTaps>([&](auto tap) GRIDWARP_INLINE { start = hn::Min(start, pixel[tap]); });
  start = hn::Max(start, hn::Zero(hn::DFromV<Offsets>()));
  repeat<kTaps>([&](auto tap) GRIDWARP_INLINE { pixel[tap] = pixel[tap] - start; });
  return start;
}

// Gives each pixel of a box the weights of the taps that are on it.
template <class Filter, class Real>
HWY_INLINE void store_fitted_weights(Vec<Real> fraction, int order,
                                     const Vec<Offset<Real>> (&pixel)[Filter::kTaps],
                                     Rows<Real> rows) {
  using L = Simd<Real>;
  Vec<Real> weights[Filter::kTaps];
  geometry::weights<L, Filter>(fraction, order, weights);
  repeat<Filter::kTaps>([&](auto place) GRIDWARP_INLINE {
    Vec<Real> sum;
    repeat<Filter::kTaps>([&](auto tap) GRIDWARP_INLINE {
      const auto share =
          hn::IfThenElseZero(L::is_equal(pixel[tap], L::splat_offset(place)), weights[tap]);
      sum = tap == 0 ? share : sum + share;
    });
    store(sum, rows[place]);
  });
}

// Moves the boxes of the edges into the image along one axis, and the weights within the boxes.
template <class Filter, int kOrders, class Real>
HWY_NOINLINE HWY_FLATTEN void fit_boxes(const Sampling& sampling, const Taps<Real>& taps,
                                        const BoxRequest<Real>& request, int axis) {
  using L = Simd<Real>;
  constexpr int kTaps = Filter::kTaps;
  const auto zero = L::splat_offset(0);
  const auto highest = L::splat_offset(sampling.extent[axis] - kTaps);
  const auto stride = L::splat_offset(request.layout.window.stride[axis]);
  const bool may_misfit = joins_ends(sampling.padding);
  Offset<Real>* const offsets = request.boxes.offset;
  Rows<Real> rows[2];
  for (int order = 0; order < kOrders; ++order)
    rows[order] = weight_rows(request, order, axis, kTaps);
  for (const int point : taps.edges) {
    typename L::Offsets pixel[kTaps];
    repeat<kTaps>([&](auto tap)
                      GRIDWARP_INLINE { pixel[tap] = load(taps.pixel[axis][tap] + point); });
    // A point with no corner inside gets weights of 0, and the first box, which is in the cache.
    const auto start =
        L::select_offset(L::is_set(load(taps.covered + point)), fit_box(pixel, highest), zero);
    store((axis == 0 ? zero : load(offsets + point)) + start * stride, offsets + point);
    GRIDWARP_UNROLL
    for (int order = 0; order < kOrders; ++order) {
      store_fitted_weights<Filter>(load(taps.fraction[axis] + point), order, pixel,
                                   rows[order].from_column(point));
    }
    if (kOrders == 0 || !may_misfit) continue;
    // Taps at opposite ends of the axis fit no box.
    auto sign = zero;
    for (const auto& in_box : pixel) sign = hn::Or(sign, L::splat_offset(kTaps - 1) - in_box);
    poison_unless(L::is_in_range(sign), rows[0][0] + point);
  }
}

// Comes after the sieve, whose boxes hold for interior vectors.
template <class Filter, class Real>
void finish_boxes(const Sampling& sampling, const Taps<Real>& taps, const BoxRequest<Real>& request,
                  bool fits_edges) {
  using L = Simd<Real>;
  Boxes<Real>& boxes = request.boxes;
  if constexpr (Filter::kTaps == 1) {
    for (int axis = 0; axis < sampling.rank && fits_edges; ++axis)
      fit_boxes<Filter, 0>(sampling, taps, request, axis);
  } else {
    const auto fit = request.with_slopes ? fit_boxes<Filter, 2, Real> : fit_boxes<Filter, 1, Real>;
    for (int axis = 0; axis < sampling.rank; ++axis) {
      if constexpr (stores_weights(Filter::kTaps)) {
        if (request.with_slopes) weigh_slopes<Filter>(taps, request, axis);
      }
      if (fits_edges) fit(sampling, taps, request, axis);
    }
    if (fits_edges && has_fill_value(sampling)) weigh_fill<Filter>(sampling, taps, request);
    for (const int point : taps.outsides) store(L::splat_offset(0), boxes.offset + point);
  }
  if (!taps.has_later_items) return;
  const auto item_stride = L::splat_offset(request.layout.window.item_stride);
  for_each_vector<Real>(taps.points, [&](int point) GRIDWARP_INLINE {
    store(load(boxes.offset + point) + load(taps.later_items + point) * item_stride,
          boxes.offset + point);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
