// What comes before and after the sum of an input gradient.
#include "gpu/sampling/sums.h"

#include "gpu/sampling/elementwise.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// A block takes a run of the points of one item, for as many channels as it has lanes.
template <class Real>
struct FindExponents {
  using Index = IndexFor<Real>;
  static constexpr int kPointsPerThread = 16;
  static constexpr int kMostLanes = 32;

  struct Shared {
    int greatest[kMostLanes];
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    auto item = static_cast<Index>(thread.block);
    const std::int64_t run = runs.split(item);
    const int lane = thread.index % lanes;
    const Index channel = channel_groups.split(item) * lanes + lane;
    const bool writes = thread.index < lanes && channel < channels;
    if (writes) shared.greatest[lane] = 0;
    __syncthreads();
    const int step = kBlockThreads / lanes;
    const std::int64_t first = run * step * kPointsPerThread + thread.index / lanes;
    int greatest = 0;
    for (int count = 0;
         count < kPointsPerThread && channel < channels && first + count * step < points; ++count) {
      greatest =
          greater(greatest, exponent_at(item, channel, static_cast<Index>(first + count * step)));
    }
    if (greatest > 0) atomicMax(&shared.greatest[lane], greatest);
    __syncthreads();
    if (writes) atomicMax(&exponents[item * item_stride + channel], shared.greatest[lane]);
  }

  // The biased exponent of upstream * each direction's greatest step, or 0 if the point needs no
  // room. Adding exponents cannot overflow, as multiplying the factors could.
  [[nodiscard]] GRIDWARP_DEVICE int exponent_at(Index item, Index channel, Index point) const {
    Index at[kMaxSpatialRank];
    at[0] = width.split(point);
    at[1] = height.split(point);
    at[2] = point;
    Real factor =
        load<Real>(upstream.data, upstream.dtype,
                   upstream.offset_of(at, item) + channel * upstream.stride[kChannelAxis]);
    int sum = fixed_point::kExponentBias;
    for (int which = 0;; ++which) {
      if (factor == 0 || !std::isfinite(factor)) return 0;
      int exponent = 0;
      (void)std::frexp(factor, &exponent);
      sum += exponent;
      if (which == geometry.direction_count) return sum;
      // A derivative makes an axis's weights at most 4 times as large, and 3 axes * 4 < 2^4.
      sum += 4;
      factor = 0;
      for (int axis = 0; axis < rank; ++axis) {
        const Real size =
            std::fabs(geometry.direction(which, at, item, axis) * geometry.scale[axis]);
        if (std::isfinite(size)) factor = greater(factor, size);
      }
    }
  }

  Geometry<Real> geometry;
  Array<Index> upstream;
  Divisor<Index> width;
  Divisor<Index> height;
  Divisor<Index> runs;
  Divisor<Index> channel_groups;
  std::int64_t points;
  std::int64_t channels;
  int rank;
  int lanes;
  int* exponents;
  std::int64_t item_stride;
};

template <class Real, class Accumulator>
struct FloatReader {
  [[nodiscard]] GRIDWARP_DEVICE Real at(std::int64_t number, std::int64_t /*item*/,
                                        std::int64_t /*channel*/) const {
    return static_cast<Real>(sums[number]);
  }

  const Accumulator* sums;
};

template <class Real>
struct FixedReader {
  [[nodiscard]] GRIDWARP_DEVICE Real at(std::int64_t number, std::int64_t item,
                                        std::int64_t channel) const {
    return sum.decode(sums[number], remainders == nullptr ? 0 : remainders[number],
                      sum.shift_of(item, channel));
  }

  FixedSum<Real> sum;
  const unsigned long long* sums;
  const unsigned long long* remainders;
};

template <class Index, class Reader>
struct Finish {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    Index at[kAxes] = {};
    if (!order.find(thread.overall(), at)) return;
    store(gradient.data, gradient.dtype, offset_of_element(gradient, at),
          reader.at(thread.overall(), at[kItemAxis], at[kChannelAxis]));
  }

  ElementOrder<Index> order;
  Array<Index> gradient;
  Reader reader;
};

template <class Index, class Reader>
void finish_from(Queue& queue, const Reader& reader, const Strided& gradient) {
  queue.launch_over(
      Finish<Index, Reader>{ElementOrder<Index>(gradient), Array<Index>(gradient), reader},
      gradient.elements());
}

}  // namespace

template <class Real>
FixedSum<Real> plan_fixed_sum(Queue& queue, const Sampling& sampling, const Strided& grad_output,
                              std::int64_t gradient_batch) {
  using Index = IndexFor<Real>;
  using Kernel = FindExponents<Real>;
  const auto most_lanes = std::min<std::uint64_t>(sampling.channels, Kernel::kMostLanes);
  const int lanes =
      grad_output.has_adjacent_channels() ? static_cast<int>(std::bit_floor(most_lanes)) : 1;
  const std::int64_t runs =
      divide_up(sampling.points, kBlockThreads / lanes * Kernel::kPointsPerThread);
  const std::int64_t groups = divide_up(sampling.channels, lanes);
  int* const exponents = queue.take_zeroed<int>(gradient_batch * sampling.channels);
  const std::int64_t item_stride = gradient_batch == 1 ? 0 : sampling.channels;
  queue.launch(
      Kernel{Geometry<Real>(sampling), Array<Index>(grad_output),
             Divisor<Index>(sampling.point_extent[0]), Divisor<Index>(sampling.point_extent[1]),
             Divisor<Index>(runs), Divisor<Index>(groups), sampling.points, sampling.channels,
             sampling.rank, lanes, exponents, item_stride},
      runs * groups * sampling.batch);
  const int fraction_bits = fixed_point::fraction_bits(sampling, gradient_batch);
  // That has room for 4 from each point, but a point's remainders add up to corners / 2.
  const auto corners = static_cast<unsigned>(
      visit_filter(sampling.mode, [&](auto filter) { return power(filter.kTaps, sampling.rank); }));
  const auto spare_bits = static_cast<int>(std::bit_width((corners - 1) / 8));
  return {exponents, item_stride, fraction_bits, fraction_bits - spare_bits};
}

template <class Real, class Accumulator>
void finish(Queue& queue, const Accumulator* sums, const Strided& gradient) {
  finish_from<IndexFor<Real>>(queue, FloatReader<Real, Accumulator>{sums}, gradient);
}

template <class Real>
void finish(Queue& queue, const FixedSum<Real>& sum, const unsigned long long* sums,
            const unsigned long long* remainders, const Strided& gradient) {
  finish_from<IndexFor<Real>>(queue, FixedReader<Real>{sum, sums, remainders}, gradient);
}

template FixedSum<float> plan_fixed_sum(Queue&, const Sampling&, const Strided&, std::int64_t);
template FixedSum<double> plan_fixed_sum(Queue&, const Sampling&, const Strided&, std::int64_t);
template void finish<float>(Queue&, const float*, const Strided&);
template void finish<float>(Queue&, const FloatPair*, const Strided&);
template void finish<double>(Queue&, const double*, const Strided&);
template void finish(Queue&, const FixedSum<float>&, const unsigned long long*,
                     const unsigned long long*, const Strided&);
template void finish(Queue&, const FixedSum<double>&, const unsigned long long*,
                     const unsigned long long*, const Strided&);

}  // namespace gridwarp::GRIDWARP_GPU
