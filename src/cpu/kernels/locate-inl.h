// From positions to their taps. The sieve takes the interior vectors, and lists the others. Each
// further step is a short loop over that list, and most take one axis at a time, so that they have
// few branches and keep their constants in registers.
#pragma once

#include "cpu/kernels/sieve-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// The first tap of a centred position, plus kRoundingBias. That addition leaves the nearest whole
// number in the low bits, and so is also the rounding of a grid's nearest.
template <class Filter, class Real>
HWY_INLINE Vec<Real> biased_first_tap(Vec<Real> whole) {
  return whole + Simd<Real>::splat(kRoundingBias<Real> - Filter::kLeadingTaps);
}

// Finds which points of the edges have a corner inside. Vectors with none move to `outsides`.
// For nearest, `boxes` lists the points with none: they copy the first pixel, and then the fill.
template <class Filter, int kRank, class Real>
HWY_NOINLINE void find_outsides(const Sampling& sampling, Taps<Real>& taps, Boxes<Real>* boxes) {
  using L = Simd<Real>;
  // The other rules bring every tap inside, unless the cutoff has made the position NaN.
  const auto far = L::splat(std::numeric_limits<Real>::infinity());
  const bool reads_fill = has_fill(sampling.padding);
  const bool covers_all = !reads_fill && sampling.cutoff == Cutoff::none;
  const auto lowest = reads_fill ? biased<Real>(1 - Filter::kTaps) : hn::Neg(far);
  Vec<Real> highest[kRank];
  for (int axis = 0; axis < kRank; ++axis)
    highest[axis] = reads_fill ? biased<Real>(sampling.extent[axis] - 1) : far;
  std::int16_t* next_edge = taps.edges.points;
  std::int16_t* next_outside = taps.outsides.points;
  const bool lists_filled = Filter::kTaps == 1 && boxes != nullptr;
  std::int16_t* next_filled = lists_filled ? boxes->filled.points : nullptr;
  for (const std::int16_t point : taps.edges) {
    auto is_covered = hn::FirstN(Full<Real>(), kLanes<Real>);
    for (int axis = 0; axis < kRank && !covers_all; ++axis) {
      const auto first = biased_first_tap<Filter, Real>(load(taps.whole[axis] + point));
      is_covered = L::both(is_covered, L::both(first >= lowest, first <= highest[axis]));
    }
    store(L::flag(is_covered), taps.covered + point);
    if (lists_filled) {
      Offset<Real>* const offsets = boxes->offset + point;
      store(L::select_offset(is_covered, load(offsets), L::splat_offset(0)), offsets);
      next_filled = append_points<Real>(next_filled, point, L::bits(hn::Not(is_covered)));
    }
    const int is_outside = L::none(is_covered) ? 1 : 0;
    taps.regions[static_cast<unsigned>(point) / kLanes<Real>] =
        is_outside != 0 ? Region::outside : Region::edge;
    *next_edge = *next_outside = point;
    next_edge += 1 - is_outside;
    next_outside += is_outside;
  }
  if (lists_filled) end_list(boxes->filled, next_filled, taps.points);
  taps.edges.count = static_cast<int>(next_edge - taps.edges.points);
  taps.outsides.count = static_cast<int>(next_outside - taps.outsides.points);
}

// As if all vectors were interior.
template <class Filter, class Real>
HWY_NOINLINE void find_first_taps(Taps<Real>& taps, int axis) {
  const Full<Offset<Real>> tag;
  for_each_vector<Real>(taps.points, [&](int point) GRIDWARP_INLINE {
    const auto first =
        hn::BitCast(tag, biased_first_tap<Filter, Real>(load(taps.whole[axis] + point)));
    store(first - hn::BitCast(tag, biased<Real>(0)), taps.pixel[axis][0] + point);
  });
}

// Sets the taps of the edges on one axis. This is the only kernel that applies a boundary rule.
// kPadding is the rule, or `wrap` for any periodic one, so that the loop has no code for the
// others.
template <class Filter, Padding kPadding, class Real>
HWY_NOINLINE HWY_FLATTEN void bound_edges(const Sampling& sampling, Taps<Real>& taps, int axis) {
  using L = Simd<Real>;
  const geometry::Axis<L> rule{static_cast<Real>(sampling.extent[axis]),
                               is_periodic(kPadding) ? sampling.padding : kPadding,
                               sampling.avoids_fill};
  if (is_periodic(rule.padding) != is_periodic(kPadding)) __builtin_unreachable();
  const bool drops_points = !has_fill(kPadding) && sampling.cutoff != Cutoff::none;
  for (const int point : taps.edges) {
    auto whole = load(taps.whole[axis] + point);
    // Far away, Real cannot tell a pixel from the next. Boxes and tiles need neighbouring taps.
    if (Filter::kTaps > 1 && is_periodic(kPadding) && !folds<Filter>(rule.padding))
      whole = L::select(hn::IsFinite(whole), geometry::modulo<L>(whole, period_of(rule)), whole);
    auto along = geometry::centred_taps<L, Filter>(
        Filter::kTaps == 1 ? geometry::split<L>(whole)
                           : geometry::Position<L>{whole, load(taps.fraction[axis] + point)},
        rule);
    const auto covered = load(taps.covered + point);
    GRIDWARP_UNROLL
    for (int tap = 0; tap < Filter::kTaps; ++tap) {
      if (drops_points)
        along.pixel[tap] = L::select(L::is_set(covered), along.pixel[tap], L::splat(-1));
      store(L::to_offset(along.pixel[tap]), taps.pixel[axis][tap] + point);
    }
    store(along.fraction, taps.fraction[axis] + point);
    store(along.gain * covered, taps.gain[axis] + point);
  }
}

template <class Filter, int kRank, class Real>
void locate_block(const PositionJob<Real>& job) {
  using Sink = Sieve<Real, kRank, Filter>;
  const Sampling& sampling = job.sampling;
  Taps<Real>& taps = job.taps;
  // Splines are always adjusted, which spares compiling the other sources for each of them.
  if (Filter::kIsSpline || adjusts_positions(sampling)) {
    follow_kept<Sink>(job);
  } else if constexpr (!Filter::kIsSpline) {
    follow_source<Sink>(job);
    if (sampling.cutoff != Cutoff::none) {
      for (const int point : taps.edges) cut_off<kRank>(sampling, taps, point);
    }
  }
  std::fill_n(taps.regions, kLongBlockPoints / kLanes<Real>, Region::interior);
  Boxes<Real>* const boxes = job.request != nullptr ? &job.request->boxes : nullptr;
  taps.outsides.count = 0;
  if (boxes != nullptr) boxes->filled.count = 0;
  if (taps.edges.count > 0) find_outsides<Filter, kRank>(sampling, taps, boxes);

  const bool with_taps = needs_taps(job.request);
  // A point of nearest then reads the fill value, or the pixel that the sieve has found.
  const bool is_final = Filter::kTaps == 1 && !with_taps && has_fill(sampling.padding);
  const bool has_edges = taps.edges.count > 0 && !is_final;
  const auto bound = has_fill(sampling.padding)      ? bound_edges<Filter, Padding::zeros, Real>
                     : is_periodic(sampling.padding) ? bound_edges<Filter, Padding::wrap, Real>
                                                     : bound_edges<Filter, Padding::border, Real>;
  for (int axis = 0; axis < kRank; ++axis) {
    if (with_taps) find_first_taps<Filter>(taps, axis);
    if (has_edges) bound(sampling, taps, axis);
  }
  if (job.request != nullptr) finish_boxes<Filter>(sampling, taps, *job.request, has_edges);
}

template <class Real>
void locate(const Sampling& sampling, Coordinates<Real> coordinates, std::int64_t item,
            const PointSet& points, Taps<Real>& taps, const BoxRequest<Real>* request) {
  taps.points = points.count;
  visit_stencil(sampling, [&]<class Filter>(auto rank, Filter) {
    assert(request == nullptr ||
           *std::min_element(sampling.extent.begin(), sampling.extent.begin() + rank) >=
               Filter::kTaps);
    locate_block<Filter, rank, Real>({sampling, coordinates, item, points, taps, request});
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
