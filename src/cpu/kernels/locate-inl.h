// From positions to their taps. One loop does all that an interior vector needs, and lists the
// others. Each further step is a short loop over that list, and most take one axis at a time, so
// that they have few branches and keep their constants in registers.
#pragma once

#include "cpu/kernels/boxes-inl.h"
#include "cpu/kernels/positions-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// The first tap of a centred position, plus kRoundingBias. That addition leaves the nearest whole
// number in the low bits, and so is also the rounding of a grid's nearest.
template <class Filter, class Real>
HWY_INLINE Vec<Real> biased_first_tap(Vec<Real> whole) {
  return whole + Simd<Real>::splat(kRoundingBias<Real> - Filter::kLeadingTaps);
}

template <class Real>
HWY_INLINE Vec<Real> biased(std::int64_t pixel) {
  return Simd<Real>::splat(kRoundingBias<Real> + static_cast<Real>(pixel));
}

template <class Real>
HWY_INLINE bool needs_taps(const BoxRequest<Real>* request) {
  return request == nullptr || request->with_taps;
}

// Sets the box of each vector as if it were interior. It lists those that are not, and keeps their
// positions.
template <class Real, int kAxes, class Filter>
class Sieve {
 public:
  using L = Simd<Real>;
  static constexpr int kRank = kAxes;
  static constexpr bool kIsNearest = Filter::kTaps == 1;

  HWY_INLINE explicit Sieve(const PositionJob<Real>& job)
      // A rule that folds gives position 0 no slope, so that pixel counts as an edge.
      : lowest_(biased<Real>(!kIsNearest && folds<Filter>(job.sampling.padding) ? 1 : 0)),
        origin_(L::splat_offset(0)),
        edges_(job.taps.edges),
        next_edge_(edges_.points),
        offsets_(job.request != nullptr ? job.request->boxes.offset : nullptr),
        keeps_all_(needs_taps(job.request) || job.request->with_slopes) {
    for (int index = 0; index < kRank; ++index) {
      const int axis = job.axis_at(index);
      wholes_[index] = job.taps.whole[axis];
      fractions_[index] = job.taps.fraction[axis];
      highest_[index] = biased<Real>(job.sampling.extent[axis] - Filter::kTaps);
      if (job.request == nullptr) continue;
      weights_[index] = weight_rows(*job.request, 0, axis, Filter::kTaps);
      stride_[index] = L::splat_offset(job.request->layout.window.stride[axis]);
      origin_ = origin_ - hn::BitCast(Full<Offset<Real>>(), biased<Real>(0)) * stride_[index];
    }
  }

  // As Keeper::take().
  HWY_INLINE void take(int point, int count, const geometry::Position<L> (&of_axis)[kRank]) {
    geometry::Position<L> centres[kRank]{};
    typename L::Mask is_interior;
    auto offset = origin_;
    repeat<kRank>([&](auto index) GRIDWARP_INLINE {
      centres[index] = geometry::centred<L, Filter>(of_axis[index]);
      const auto first = biased_first_tap<Filter, Real>(centres[index].whole);
      const auto is_inside = L::both(first >= lowest_, first <= highest_[index]);
      is_interior = index == 0 ? is_inside : L::both(is_interior, is_inside);
      offset = offset + hn::BitCast(Full<Offset<Real>>(), first) * stride_[index];
    });
    // The other points of a shared vector may yet make it an edge, or have done so.
    const bool is_shared = count < kLanes<Real>;
    const bool is_edge = is_shared
                             ? !L::none(hn::AndNot(is_interior, hn::FirstN(Full<Real>(), count)))
                             : !L::all(is_interior);
    if (is_edge || is_shared || keeps_all_) {
      repeat<kRank>([&](auto index) GRIDWARP_INLINE {
        store(centres[index].whole, wholes_[index] + point);
        if (!kIsNearest) store(centres[index].fraction, fractions_[index] + point);
      });
      const auto vector = static_cast<std::int16_t>(point & -kLanes<Real>);
      const bool is_listed = is_shared && next_edge_ != edges_.points && next_edge_[-1] == vector;
      *next_edge_ = vector;
      next_edge_ += is_edge && !is_listed ? 1 : 0;
    }
    if (offsets_ == nullptr) return;
    store(offset, offsets_ + point);
    if constexpr (!kIsNearest) {
      repeat<kRank>([&](auto index) GRIDWARP_INLINE {
        store_weights<Filter, 0>(centres[index].fraction, weights_[index].from_point(point));
      });
    }
  }

  HWY_INLINE void finish() const { edges_.count = static_cast<int>(next_edge_ - edges_.points); }

 private:
  Vec<Real> lowest_;
  Vec<Real> highest_[kRank];
  typename L::Offsets origin_;  // cancels the biases, since the products wrap round
  typename L::Offsets stride_[kRank]{};
  Real* wholes_[kRank];
  Real* fractions_[kRank];
  Rows<Real> weights_[kRank]{};
  VectorList& edges_;
  std::int16_t* next_edge_;
  Offset<Real>* offsets_;
  bool keeps_all_;
};

// Finds which points of the edges have a corner inside. Vectors with none move to `outsides`.
template <class Filter, int kRank, class Real>
HWY_NOINLINE void find_outsides(const Sampling& sampling, Taps<Real>& taps) {
  using L = Simd<Real>;
  // The other rules bring every tap inside, unless the cutoff has made the position NaN.
  const auto far = L::splat(std::numeric_limits<Real>::infinity());
  const bool ends = has_fill(sampling.padding);
  const bool covers_all = !ends && sampling.cutoff == Cutoff::none;
  const auto lowest = ends ? biased<Real>(1 - Filter::kTaps) : hn::Neg(far);
  Vec<Real> highest[kRank];
  for (int axis = 0; axis < kRank; ++axis)
    highest[axis] = ends ? biased<Real>(sampling.extent[axis] - 1) : far;
  std::int16_t* next_edge = taps.edges.points;
  std::int16_t* next_outside = taps.outsides.points;
  for (const std::int16_t point : taps.edges) {
    auto is_covered = hn::FirstN(Full<Real>(), kLanes<Real>);
    for (int axis = 0; axis < kRank && !covers_all; ++axis) {
      const auto first = biased_first_tap<Filter, Real>(load(taps.whole[axis] + point));
      is_covered = L::both(is_covered, L::both(first >= lowest, first <= highest[axis]));
    }
    store(L::flag(is_covered), taps.covered + point);
    const int is_outside = L::none(is_covered) ? 1 : 0;
    taps.regions[static_cast<unsigned>(point) / kLanes<Real>] =
        is_outside != 0 ? Region::outside : Region::edge;
    *next_edge = *next_outside = point;
    next_edge += 1 - is_outside;
    next_outside += is_outside;
  }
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
// kPadding is the rule itself, if that is not periodic, so that no other's code is in the loop.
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
  std::fill_n(taps.regions, kBlockPoints / kLanes<Real>, Region::interior);
  taps.outsides.count = 0;
  if (taps.edges.count > 0) find_outsides<Filter, kRank>(sampling, taps);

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
