// From positions to their taps and boxes. Most vectors are interior, and take one short loop. The
// others are clipped there, or come afterwards, in the only kernel that applies a boundary rule.
#pragma once

#include "cpu/kernels/boxes-inl.h"
#include "cpu/kernels/positions-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Sets the taps and boxes of each vector as if it were interior, and marks those that are not.
template <class Real, int kRank, class Filter>
class InteriorLocator {
 public:
  using L = Simd<Real>;
  using Position = geometry::Position<L>;

  // A vector's centred position on one axis, and its first tap.
  struct Start {
    Position centre;
    typename L::Offsets first;
    typename L::Mask is_interior;
  };

  HWY_INLINE InteriorLocator(const Sampling& sampling, Taps<Real>& taps,
                             const BoxRequest<Real>* request)
      : taps_(taps), extent_(sampling.extent), cutoff_(cutoff_at_edges(sampling)) {
    // A rule that folds gives position 0 no slope, so that pixel counts as an edge.
    const int lowest = kTaps > 1 && folds<Filter>(sampling.padding) ? 1 : 0;
    lowest_ = L::splat(static_cast<Real>(lowest));
    for (int axis = 0; axis < kRank; ++axis)
      highest_[axis] = L::splat(static_cast<Real>(sampling.extent[axis] - kTaps));
    std::fill_n(taps.region, kBlockPoints, Region::interior);
    taps.all_interior = true;
    if (request == nullptr) return;
    boxes_ = &request->boxes;
    with_slopes_ = request->with_slopes;
    with_taps_ = request->with_taps;
    clips_ = request->clips;
    only_fills_ = kTaps == 1 && has_fill(sampling.padding);
    if (kTaps == 1) boxes_->filled = {};
    item_stride_ = request->layout.window.item_stride;
    for (int axis = 0; axis < kRank; ++axis) {
      stride_[axis] = L::splat_offset(request->layout.window.stride[axis]);
      weights_[axis] = weight_rows(*request, 0, axis, kTaps);
    }
  }

  // For the points [point, end), which lie within one aligned vector. Lanes beyond them are written
  // too, and must be overwritten.
  template <class StartOf>
  HWY_INLINE void add(int point, int end, const StartOf& start_of) const {
    Start starts[kRank]{};
    typename L::Mask is_interior;
    auto offset = item_offsets(taps_, item_stride_, point);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      starts[axis] = start_of(axis);
      is_interior =
          axis == 0 ? starts[0].is_interior : L::both(is_interior, starts[axis].is_interior);
      offset = offset + starts[axis].first * stride_[axis];
    }
    const auto edge_lanes = [&]() GRIDWARP_INLINE {
      return ~L::bits(is_interior) & ((std::uint64_t{1} << (end - point)) - 1);
    };
    if (kTaps == 1 && only_fills_) {
      // A point outside copies the block's first pixel, and the fill value then overwrites that.
      store(L::select_offset(is_interior, offset, L::splat_offset(0)), boxes_->offset + point);
      boxes_->filled[static_cast<unsigned>(point) / 64] |= edge_lanes() << (point & 63);
      return;
    }
    if constexpr (kTaps > 1) {
      if (clips_ && !L::all(is_interior)) return clip(point, end, starts);
    }
    // The other points of a shared vector may yet make it an edge.
    if (with_taps_ || !L::all(is_interior) || end - point < kLanes<Real>) {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        store(starts[axis].first, taps_.pixel[axis][0] + point);
        store(starts[axis].centre.fraction, taps_.fraction[axis] + point);
        store(starts[axis].centre.whole, taps_.whole[axis] + point);
      }
      if (edge_lanes() != 0) {
        taps_.region[point & -kLanes<Real>] = Region::edge;
        taps_.all_interior = false;
      }
    }
    if (boxes_ == nullptr) return;
    store(offset, boxes_->offset + point);
    if constexpr (kTaps > 1) {
      weigh<0>(point, starts);
      if (with_slopes_) weigh<1>(point, starts);
    }
  }

  // kIsWhole says that nearest's position has been rounded.
  template <bool kIsWhole>
  [[nodiscard]] HWY_INLINE Start start(int axis, const Position& position) const {
    const Position centre = geometry::centred<L, Filter>(position);
    const auto pixel =
        kTaps == 1 && kIsWhole ? centre.whole : geometry::first_tap<L, Filter>(centre);
    return {centre, L::to_offset(pixel), L::both(pixel >= lowest_, pixel <= highest_[axis])};
  }

  // An odd number of taps is centred on floor(position + 0.5).
  static constexpr double kCentring = Filter::kTaps % 2 * 0.5;

  // For a position that has been moved by kCentring.
  [[nodiscard]] HWY_INLINE Start start(int axis, const FixedPosition& centre) const {
    const Full<std::uint32_t> tag;
    const auto first = centre.whole - L::splat_offset(Filter::kLeadingTaps);
    // As unsigned numbers, those below the lowest are the greatest, so one comparison does.
    const auto lowest = L::to_offset(lowest_);
    const auto count = L::to_offset(L::max(highest_[axis] - lowest_ + L::splat(1), L::splat(0)));
    return {
        {hn::ConvertTo(Full<Real>(), centre.whole), kTaps == 1 ? L::splat(0) : centre.fraction},
        first,
        hn::RebindMask(Full<Real>(), hn::BitCast(tag, first - lowest) < hn::BitCast(tag, count))};
  }

  // For a position of the pixel functions.
  static HWY_INLINE Position split(Vec<Real> position) {
    if constexpr (kTaps == 1) return {geometry::round_half_up<L>(position), L::splat(0)};
    Position parts = geometry::split<L>(position);
    // As at an edge, so that a point's result does not depend on the others of its vector.
    parts.fraction = geometry::below_one<L>(parts.fraction);
    return parts;
  }

 private:
  static constexpr int kTaps = Filter::kTaps;

  static constexpr std::int64_t kOrderStride =
      std::int64_t{kMaxSpatialRank} * kMaxTaps * kRowStride<Real>;

  // Moves the boxes into the image. Tap k is then pixel k + shift of its box, if there is one.
  HWY_INLINE void clip(int point, int end, const Start (&starts)[kRank]) const {
    Vec<Real> shift[kRank];
    typename L::Mask is_covered;
    auto offset = item_offsets(taps_, item_stride_, point);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const auto first = geometry::first_tap<L, Filter>(starts[axis].centre);
      const auto start = hn::IfThenElseZero(first > L::splat(0), L::min(first, highest_[axis]));
      shift[axis] = first - start;
      if (cutoff_ != Cutoff::none) {
        const auto extent = static_cast<Real>(extent_[axis]);
        shift[axis] = L::select(geometry::is_within<L>(starts[axis].centre, extent, cutoff_),
                                shift[axis], L::splat(kTaps));
      }
      const auto meets_image = L::abs(shift[axis]) < L::splat(kTaps);
      is_covered = axis == 0 ? meets_image : L::both(is_covered, meets_image);
      offset = offset + L::to_offset(start) * stride_[axis];
    }
    const bool is_outside = end - point == kLanes<Real> && L::none(is_covered);
    taps_.region[point & -kLanes<Real>] = is_outside ? Region::outside : Region::clipped;
    taps_.all_interior = false;
    if (is_outside) return;
    // The first box is in the cache, and far from the array's end.
    store(L::select_offset(is_covered, offset, L::splat_offset(0)), boxes_->offset + point);
    weigh_shifted<0>(point, starts, shift);
    if (with_slopes_) weigh_shifted<1>(point, starts, shift);
  }

  template <int kOrder>
  HWY_INLINE void weigh_shifted(int point, const Start (&starts)[kRank],
                                const Vec<Real> (&shift)[kRank]) const {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      Vec<Real> weights[kTaps];
      geometry::weights<L, Filter, kOrder>(geometry::below_one<L>(starts[axis].centre.fraction),
                                           weights);
      GRIDWARP_UNROLL
      for (int pixel = 0; pixel < kTaps; ++pixel) {
        auto weight = L::splat(0);
        GRIDWARP_UNROLL
        for (int tap = 0; tap < kTaps; ++tap)
          weight = L::select(shift[axis] == L::splat(static_cast<Real>(pixel - tap)), weights[tap],
                             weight);
        store(weight, weights_[axis][pixel] + (kOrder * kOrderStride + point));
      }
    }
  }

  template <int kOrder>
  HWY_INLINE void weigh(int point, const Start (&starts)[kRank]) const {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      Vec<Real> weights[kTaps];
      geometry::weights<L, Filter, kOrder>(starts[axis].centre.fraction, weights);
      GRIDWARP_UNROLL
      for (int tap = 0; tap < kTaps; ++tap)
        store(weights[tap], weights_[axis][tap] + (kOrder * kOrderStride + point));
    }
  }

  Vec<Real> lowest_;
  Vec<Real> highest_[kRank];
  typename L::Offsets stride_[kRank]{};
  Rows<Real> weights_[kRank]{};
  Taps<Real>& taps_;
  const PerAxis<std::int64_t>& extent_;
  Cutoff cutoff_;
  Boxes<Real>* boxes_ = nullptr;
  std::int64_t item_stride_ = 0;
  bool with_slopes_ = false;
  bool with_taps_ = true;
  bool clips_ = false;
  bool only_fills_ = false;  // nearest then needs no boundary rule
};

// Applies the boundary rule to the vectors that are not interior.
template <class Real, int kRank, class Filter>
class EdgeLocator {
 public:
  using L = Simd<Real>;

  HWY_INLINE explicit EdgeLocator(const Sampling& sampling)
      : has_cutoff_(sampling.cutoff != Cutoff::none),
        cutoff_(cutoff_at_edges(sampling)),
        // An excerpt may have moved a position by a period, after the cutoff.
        ends_near_image_(has_fill(sampling.padding) ||
                         (has_cutoff_ && sampling.excerpt == nullptr)) {
    for (int axis = 0; axis < kRank; ++axis) {
      rules_[axis] = {static_cast<Real>(sampling.extent[axis]), sampling.padding,
                      sampling.avoids_fill};
      scale_[axis] = static_cast<Real>(sampling.scale[axis]);
    }
  }

  [[nodiscard]] HWY_INLINE Region locate(Taps<Real>& taps, int point) const {
    if (ends_near_image_ && is_far_outside(taps, point)) return Region::outside;
    Vec<Real> gain[kRank];
    auto covered = L::splat(1);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const geometry::Position<L> position{load(taps.whole[axis] + point),
                                           load(taps.fraction[axis] + point)};
      auto along = geometry::centred_taps<L, Filter>(
          {within_period(position.whole, axis), position.fraction}, rules_[axis]);
      if (has_cutoff_) {
        const auto is_within = cutoff_ == Cutoff::none
                                   ? hn::IsFinite(position.whole)
                                   : geometry::is_within<L>(position, rules_[axis].extent, cutoff_);
        for (auto& pixel : along.pixel) pixel = L::select(is_within, pixel, L::splat(-1));
      }
      GRIDWARP_UNROLL
      for (int tap = 0; tap < Filter::kTaps; ++tap)
        store(L::to_offset(along.pixel[tap]), taps.pixel[axis][tap] + point);
      store(along.fraction, taps.fraction[axis] + point);
      gain[axis] = along.gain * L::splat(scale_[axis]);
      const auto meets_image = L::both(along.pixel[Filter::kTaps - 1] >= L::splat(0),
                                       along.pixel[0] < L::splat(rules_[axis].extent));
      covered = hn::IfThenElseZero(meets_image, covered);
    }
    store(covered, taps.covered + point);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) store(gain[axis] * covered, taps.gain[axis] + point);
    return L::none(L::is_set(covered)) ? Region::outside : Region::edge;
  }

 private:
  // Far away, Real cannot tell a pixel from the next. Boxes and tiles need taps that are
  // neighbours.
  [[nodiscard]] HWY_INLINE Vec<Real> within_period(Vec<Real> whole, int axis) const {
    const Padding padding = rules_[axis].padding;
    if (Filter::kTaps == 1 || !is_periodic(padding) || folds<Filter>(padding)) return whole;
    return L::select(hn::IsFinite(whole),
                     geometry::modulo<L>(whole, geometry::period_of(rules_[axis])), whole);
  }

  // Whether no point of a vector has a tap inside. It may miss some that have none.
  [[nodiscard]] HWY_INLINE bool is_far_outside(const Taps<Real>& taps, int point) const {
    auto is_near = hn::FirstN(Full<Real>(), kLanes<Real>);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const auto whole = load(taps.whole[axis] + point);
      const auto last = L::splat(rules_[axis].extent + (Filter::kLeadingTaps - 1));
      is_near = L::both(is_near, L::both(whole >= L::splat(-Filter::kRadius), whole <= last));
    }
    return L::none(is_near);
  }

  geometry::Axis<L> rules_[kRank]{};
  Real scale_[kRank]{};
  bool has_cutoff_;
  Cutoff cutoff_;  // none if the positions have been cut off already
  bool ends_near_image_;
};

template <class Real, int kRank, class Filter>
HWY_NOINLINE HWY_FLATTEN void locate_edges(const Sampling& sampling, Taps<Real>& taps,
                                           const BoxRequest<Real>* request) {
  const EdgeLocator<Real, kRank, Filter> edges(sampling);
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    if (taps.region[point] == Region::interior) continue;
    taps.region[point] = edges.locate(taps, point);
    if (Filter::kTaps == 1 && request != nullptr) fit_pixel<Real, kRank>(taps, point, *request);
  }
  if constexpr (Filter::kTaps > 1) {
    if (request != nullptr)
      (request->with_slopes ? fit_boxes<Real, kRank, Filter, 2>
                            : fit_boxes<Real, kRank, Filter, 1>)(sampling, taps, *request);
  }
}

// The coordinates that follow a block's, which need not exist. A block goes through its arrays in
// bursts, which hardware prefetchers cannot run ahead of.
template <class Real, int kRank>
class Upcoming {
 public:
  HWY_INLINE Upcoming(const PointArray& array, std::int64_t item, const PointSet& points) {
    const std::int64_t step = array.points.inner_stride();
    const Run& last = points.runs.back();
    // Interleaved coordinates are one stretch of memory, which is cut into as many rows.
    const std::int64_t row_stride = step == 1 ? array.channel_stride : points.count;
    for (int axis = 0; axis < kRank; ++axis) {
      rows_[axis] = reinterpret_cast<std::uintptr_t>(array.at(item, 0)) +
                    ((last.first + last.count) * step + axis * row_stride) * array.element_size;
    }
  }

  HWY_INLINE void fetch(int point) const {
    for (const std::uintptr_t row : rows_) prefetch(row + point * sizeof(Real));
  }

 private:
  std::uintptr_t rows_[kRank];
};

template <class Real, int kRank, class Filter>
HWY_NOINLINE HWY_FLATTEN void locate_block(const Sampling& sampling, Rows<Real> coordinates,
                                           std::int64_t item, const PointSet& points,
                                           Positions<Real>& positions, Taps<Real>& taps,
                                           const BoxRequest<Real>* request) {
  using L = Simd<Real>;
  using Interior = InteriorLocator<Real, kRank, Filter>;
  const int end = whole_vectors<Real>(points.count);
  const auto add_all = [&](auto is_whole, const auto& position_of) GRIDWARP_INLINE {
    const Interior interior(sampling, taps, request);
    const Upcoming<Real, kRank> upcoming(sampling.coordinates, item, points);
    const bool has_coordinates = sampling.source != Origin::index;
    for (int point = 0; point < end; point += kLanes<Real>) {
      if (has_coordinates) upcoming.fetch(point);
      interior.add(point, point + kLanes<Real>, [&](int axis) GRIDWARP_INLINE {
        return interior.template start<is_whole>(axis, position_of(axis, point));
      });
    }
  };

  // Splines always come ready, which spares compiling the other ways for each of them.
  const bool is_ready = Filter::kIsSpline || adjusts_positions(sampling);
  if (!is_ready && sampling.source == Origin::grid &&
      sampling.float64 == std::is_same_v<Real, double>) {
    const auto shift = L::splat(static_cast<Real>(sampling.shift));
    Vec<Real> scale[kRank];
    for (int axis = 0; axis < kRank; ++axis)
      scale[axis] = L::splat(static_cast<Real>(sampling.scale[axis]));
    return add_all(std::false_type(), [&](int axis, int point) GRIDWARP_INLINE {
      return geometry::split<L>((load(coordinates[axis] + point) + L::splat(1)) * scale[axis] +
                                shift);
    });
  }
  if (!is_ready && sampling.source == Origin::points) {
    return add_all(std::is_same<Real, float>(), [&](int axis, int point) GRIDWARP_INLINE {
      return Interior::split(load(coordinates[axis] + point));
    });
  }
  if constexpr (kHasFixedPoint<Real> && !Filter::kIsSpline) {
    const Projection<kRank>* const matrix = matrix_of<kRank>(sampling, item, positions);
    if (!is_ready && positions.fits_fixed_point) {
      const Interior interior(sampling, taps, request);
      return for_each_stretch<Real>(
          sampling, points, [&](int first, int count, const auto& at) GRIDWARP_INLINE {
            MatrixLine<kRank> line(sampling, *matrix, at, Interior::kCentring);
            const auto add = [&](int point, int next) GRIDWARP_INLINE {
              FixedPosition of_axis[kRank]{};
              line.take(next - point, of_axis);
              interior.add(point, next, [&](int axis) GRIDWARP_INLINE {
                return interior.start(axis, of_axis[axis]);
              });
            };
            const int stop = first + count;
            int point = std::min(whole_vectors<Real>(first), stop);
            if (point > first) add(first, point);
            for (; point + kLanes<Real> <= stop; point += kLanes<Real>)
              add(point, point + kLanes<Real>);
            if (point < stop) add(point, stop);
          });
    }
  }
  const Rows<Real> along = is_ready
                               ? Rows<Real>{positions.along[0], kRowStride<Real>}
                               : displace<kRank>(sampling, coordinates, item, points, positions);
  const bool is_grid = std::is_same_v<Real, double> && sampling.source == Origin::grid;
  add_all(std::is_same<Real, float>(), [&](int axis, int point) GRIDWARP_INLINE {
    const auto own = load(along[axis] + point);
    auto position = is_grid ? geometry::split<L>(own) : Interior::split(own);
    position.whole = position.whole + load(positions.base[axis] + point);
    return position;
  });
}

template <class Real>
void locate(const Sampling& sampling, Rows<Real> coordinates, std::int64_t item,
            const PointSet& points, Positions<Real>& positions, Taps<Real>& taps,
            const BoxRequest<Real>* request) {
  taps.points = points.count;
  visit_stencil(sampling, [&]<class Filter>(auto rank, Filter) {
    assert(request == nullptr ||
           *std::min_element(sampling.extent.begin(), sampling.extent.begin() + rank) >=
               Filter::kTaps);
    locate_block<Real, rank, Filter>(sampling, coordinates, item, points, positions, taps, request);
    if (!taps.all_interior && (request == nullptr || !request->clips))
      locate_edges<Real, rank, Filter>(sampling, taps, request);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
