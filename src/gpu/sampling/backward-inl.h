// Launches the general backward kernels. A source file for each precision instantiates this.
#pragma once

#include "gpu/sampling/backward_kernel.h"
#include "gpu/sampling/call.h"
#include "gpu/sampling/elementwise.h"

namespace gridwarp::GRIDWARP_GPU {

template <class Real>
class BackwardPasses {
 public:
  using Index = IndexFor<Real>;

  BackwardPasses(Queue& queue, const SamplingCall& call)
      : queue_(queue),
        call_(call),
        sampling_(call.sampling),
        needs_slope_(call.grad_coordinates.has_value()) {
    job_.geometry = Geometry<Real>(sampling_);
    job_.upstream = Array<Index>(call.values);
    job_.input = Array<Index>(call.input);
    job_.channels = static_cast<Index>(sampling_.channels);
    if (call.grad_coordinates) {
      job_.grad_coordinates = Array<Index>(*call.grad_coordinates);
      job_.fill = Fill<Real>(queue, sampling_);
    }
  }

  void run() {
    if (call_.grad_input)
      (call_.deterministic ? sum_fixed(*call_.grad_input) : sum_floats(*call_.grad_input));
    if (needs_slope_) pass(NoSum{});
  }

 private:
  // A line has only two ends, on which a boundary can pile up most of the points.
  static constexpr bool needs_pairs(int rank) { return std::is_same_v<Real, float> && rank == 1; }

  void sum_floats(const Strided& gradient) {
    if constexpr (std::is_same_v<Real, float>) {
      if (needs_pairs(sampling_.rank))
        return finish<Real>(queue_, sum_in_scratch(PairSum{}, gradient), gradient);
    }
    if (gradient.dtype == kDTypeOf<Real>) {
      clear(queue_, gradient);
      job_.sums = Array<Index>(gradient);
      return pass(FloatSum<Real>{});
    }
    finish<Real>(queue_, sum_in_scratch(FloatSum<Real>{}, gradient), gradient);
  }

  void sum_fixed(const Strided& gradient) {
    FixedSum<Real> sum =
        plan_fixed_sum<Real>(queue_, sampling_, call_.values, gradient.size[kItemAxis]);
    const auto* const sums = sum_in_scratch(sum, gradient);
    sum.is_remainder = true;
    finish(queue_, sum, sums, sampling_.float64 ? sum_in_scratch(sum, gradient) : nullptr,
           gradient);
  }

  template <class Sum>
  typename Sum::Accumulator* sum_in_scratch(const Sum& sum, const Strided& gradient) {
    auto* const sums = queue_.take_zeroed<typename Sum::Accumulator>(gradient.elements());
    job_.sums = Array<Index>(gradient.dense_twin(sums, gradient.dtype));
    pass(sum);
    return sums;
  }

  template <class Sum>
  void pass(const Sum& sum) {
    with_rank(sampling_.rank, [&](auto rank) {
      constexpr int kRank = decltype(rank)::value;
      using Unused = std::conditional_t<needs_pairs(kRank), FloatSum<Real>, PairSum>;
      if constexpr (!std::is_same_v<Sum, Unused>) {
        visit_filter(sampling_.mode,
                     [&](auto filter) { this->template pass_of<kRank, decltype(filter)>(sum); });
      }
    });
  }

  template <int kRank, class Filter, class Sum>
  void pass_of(const Sum& sum) {
    constexpr bool kSlopeAlone = std::is_same_v<Sum, NoSum>;
    // The rest are rare or short of registers, and make a pass for each gradient.
    constexpr bool kFuses =
        std::is_same_v<Sum, FloatSum<float>> && Point<Real, kRank, Filter>::kSlabs == 1;
    if constexpr (Filter::kDegree > 0 && (kSlopeAlone || kFuses)) {
      if (needs_slope_) return launch<kRank, Filter, true>(sum);
    }
    if constexpr (kSlopeAlone) {
      throw std::logic_error("there is no kernel for a slope that is always zero");
    } else {
      launch<kRank, Filter, false>(sum);
    }
  }

  template <int kRank, class Filter, bool kSlope, class Sum>
  void launch(const Sum& sum) {
    using Kernel = Backward<Real, kRank, Filter, Sum, kSlope>;
    constexpr std::int64_t kLeastPointsForATile = 32;
    constexpr int kMostLanesInATile = 4;  // more would leave a block too few points to share pixels
    const std::int64_t items = kSlope ? sampling_.coordinates.batch : sampling_.batch;
    job_.items_per_thread = static_cast<Index>(sampling_.batch / items);
    // A tile's partial sums also keep many terms on one pixel from drifting.
    const bool suits_tile = sampling_.points >= kLeastPointsForATile &&
                            std::max({sampling_.extent[0], sampling_.extent[1],
                                      sampling_.extent[2]}) < std::numeric_limits<int>::max();
    job_.is_tiled = Kernel::kScatter && suits_tile;
    const int adjacent_lanes = call_.input.has_adjacent_channels() ? 32 : 1;
    const std::int64_t most_lanes =
        suits_tile ? std::min<std::int64_t>(sampling_.channels, kMostLanesInATile)
                   : sampling_.channels;
    job_.thread_map =
        ThreadMap<Index>(sampling_, {items, most_lanes, adjacent_lanes, job_.is_tiled});
    queue_.launch(Kernel{job_, sum}, job_.thread_map.blocks(), job_.thread_map.threads());
    needs_slope_ = needs_slope_ && !kSlope;
  }

  Queue& queue_;
  const SamplingCall& call_;
  const Sampling& sampling_;
  BackwardJob<Real> job_;
  bool needs_slope_;
};

template <class Real>
void general_backward(Queue& queue, const SamplingCall& call) {
  BackwardPasses<Real>(queue, call).run();
}

}  // namespace gridwarp::GRIDWARP_GPU
