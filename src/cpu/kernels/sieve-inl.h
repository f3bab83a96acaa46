// The one loop that every vector of points goes through. It does all that an interior one needs.
#pragma once

#include "cpu/kernels/boxes-inl.h"
#include "cpu/kernels/positions-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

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
  static constexpr bool kStoresWeights = stores_weights(Filter::kTaps);
  static constexpr bool kTakesGrids = true;

  // In the codes that take() is given, `zero` stands for pixel 0.
  HWY_INLINE Sieve(const PositionJob<Real>& job, Code<Real> zero)
      : keeper_(job),
        origin_(hn::Zero(Full<Factor>())),
        edges_(job.taps.edges),
        next_edge_(edges_.points),
        offsets_(job.request != nullptr ? job.request->boxes.offset : nullptr),
        keeps_all_(needs_taps(job.request) || (kStoresWeights && job.request->with_slopes)) {
    // A rule that folds gives position 0 no slope, so that pixel counts as an edge.
    const int lowest = !kIsNearest && folds<Filter>(job.sampling.padding) ? 1 : 0;
    // Counted from the most negative integer, one signed comparison tests both ends of a range.
    constexpr auto kStart = static_cast<Code<Real>>(std::numeric_limits<Offset<Real>>::min());
    shift_ = splat(kStart - (zero + Filter::kLeadingTaps + lowest));
    for (int index = 0; index < kRank; ++index) {
      const int axis = job.axis_at(index);
      end_[index] = splat(kStart + std::max<std::int64_t>(
                                       job.sampling.extent[axis] - Filter::kTaps + 1 - lowest, 0));
      if (job.request == nullptr) continue;
      weights_[index] = weight_rows(*job.request, 0, axis, Filter::kTaps);
      stride_[index] =
          hn::Set(Full<Factor>(), static_cast<Factor>(job.request->layout.window.stride[axis]));
      const auto leading =
          static_cast<Factor>((std::is_same_v<Real, float> ? zero : 0) + Filter::kLeadingTaps);
      origin_ = origin_ - hn::Set(Full<Factor>(), leading) * stride_[index];
    }
  }

  // These two are as those of Keeper.
  HWY_INLINE void take(int point, int count, const geometry::Position<L> (&of_axis)[kRank]) {
    geometry::Position<L> centres[kRank]{};
    Vec<Code<Real>> codes[kRank];
    repeat<kRank>([&](auto index) GRIDWARP_INLINE {
      centres[index] = geometry::centred<L, Filter>(of_axis[index]);
      // This addition is also the rounding of a grid's nearest.
      codes[index] = hn::BitCast(Full<Code<Real>>(), centres[index].whole + biased<Real>(0));
    });
    sift(point, count, centres, codes);
  }

  HWY_INLINE void take(int point, int count, const geometry::Position<L> (&of_axis)[kRank],
                       const Vec<Code<Real>> (&codes)[kRank]) {
    static_assert(!Filter::kIsSpline, "its positions may have to be centred first");
    sift(point, count, of_axis, codes);
  }

  HWY_INLINE void finish() const { edges_.count = static_cast<int>(next_edge_ - edges_.points); }

 private:
  // Few processors multiply integers of 64 bits, and float64 holds any offset exactly.
  using Factor = std::conditional_t<std::is_same_v<Real, float>, Code<Real>, Real>;

  HWY_INLINE void sift(int point, int count, const geometry::Position<L> (&centres)[kRank],
                       const Vec<Code<Real>> (&codes)[kRank]) {
    const Full<Offset<Real>> tag;
    typename L::Mask is_interior;
    repeat<kRank>([&](auto index) GRIDWARP_INLINE {
      const auto first = codes[index] + shift_;
      const auto is_inside =
          hn::RebindMask(Full<Real>(), hn::BitCast(tag, first) < hn::BitCast(tag, end_[index]));
      is_interior = index == 0 ? is_inside : L::both(is_interior, is_inside);
    });
    // The other points of a shared vector may yet make it an edge, or have done so.
    const bool is_shared = count < kLanes<Real>;
    const bool is_edge = is_shared
                             ? !L::none(hn::AndNot(is_interior, hn::FirstN(Full<Real>(), count)))
                             : !L::all(is_interior);
    if (is_edge || is_shared || keeps_all_) {
      keeper_.keep_wholes(point, centres);
      if (kStoresWeights) keeper_.keep_fractions(point, centres);
      const auto vector = static_cast<std::int16_t>(point & -kLanes<Real>);
      const bool is_listed = is_shared && next_edge_ != edges_.points && next_edge_[-1] == vector;
      *next_edge_ = vector;
      next_edge_ += is_edge && !is_listed ? 1 : 0;
    }
    if (!kIsNearest && !kStoresWeights) keeper_.keep_fractions(point, centres);
    if (offsets_ == nullptr) return;
    store(offset_of(codes), offsets_ + point);
    if constexpr (kStoresWeights) {
      repeat<kRank>([&](auto index) GRIDWARP_INLINE {
        store_weights<Filter, 0>(centres[index].fraction, weights_[index].from_column(point));
      });
    }
  }

  [[nodiscard]] HWY_INLINE Vec<Offset<Real>> offset_of(
      const Vec<Code<Real>> (&codes)[kRank]) const {
    auto offset = origin_;
    if constexpr (std::is_same_v<Real, float>) {
      repeat<kRank>([&](auto index)
                        GRIDWARP_INLINE { offset = offset + codes[index] * stride_[index]; });
      return hn::BitCast(Full<Offset<Real>>(), offset);
    } else {
      repeat<kRank>([&](auto index) GRIDWARP_INLINE {
        offset = hn::MulAdd(hn::BitCast(Full<Real>(), codes[index]) - biased<Real>(0),
                            stride_[index], offset);
      });
      return L::to_offset(offset);
    }
  }

  static HWY_INLINE Vec<Code<Real>> splat(Code<Real> code) {
    return hn::Set(Full<Code<Real>>(), code);
  }

  Keeper<Real, kRank> keeper_;
  Vec<Code<Real>> shift_;       // from a code to its first tap
  Vec<Code<Real>> end_[kRank];  // of the first taps of interior points
  Vec<Factor> origin_;          // makes the offsets those of the first taps
  Vec<Factor> stride_[kRank]{};
  Rows<Real> weights_[kRank]{};
  PointList& edges_;
  std::int16_t* next_edge_;
  Offset<Real>* offsets_;
  bool keeps_all_;
};

}  // namespace gridwarp::cpu::HWY_NAMESPACE
