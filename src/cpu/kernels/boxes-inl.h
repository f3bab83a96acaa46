// From taps to boxes: an offset for each point, and weights by axis. See Boxes.
#pragma once

#include "cpu/kernels/locate-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// The weights of the vector that starts at `point`, with a row for each pixel of each axis.
template <class Real>
HWY_INLINE Real* box_weights(Real* weights, int point, int rank, int taps) {
  return weights + point * rank * taps;
}

template <class Real, int kRank, class Filter, int kOrders>
HWY_NOINLINE HWY_FLATTEN void fit_edge(const Block<Real>& block, const Window& window, int point,
                                       Boxes<Real>& boxes) {
  using L = Simd<Real>;
  constexpr int kTaps = Filter::kTaps;
  const Taps<Real>& taps = block.taps;
  const Sampling& sampling = block.sampling;
  const auto zero = L::splat(0);
  const auto nan = L::splat(std::numeric_limits<Real>::quiet_NaN());
  const bool slopes_need_fill = sampling.fill != 0 || !sampling.channel_fill.empty();
  auto offset = item_offsets(taps, window.item_stride, point);
  auto fill_weight = zero;
  auto reads_fill = zero;
  auto is_moved = zero;
  for (int axis = 0; axis < kRank; ++axis) {
    typename L::Offsets pixel[kTaps];
    auto start = L::splat_offset(window.size[axis] - kTaps);
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      pixel[tap] = load(taps.pixel[axis][tap] + point);
      start = hn::Min(start, pixel[tap]);
    }
    start = hn::Max(start, L::splat_offset(0));
    offset = offset + start * L::splat_offset(window.stride[axis]);

    Vec<Real> weights[kOrders][kTaps];
    repeat<kOrders>([&](auto order) GRIDWARP_INLINE {
      geometry::weights<L, Filter, order>(load(taps.fraction[axis] + point), weights[order]);
    });
    auto inner_weight = zero;
    auto outer_weight = zero;
    auto misfit = zero;
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const auto is_inside =
          L::is_in_range(L::range_sign(pixel[tap], L::splat_offset(window.size[axis] - 1)));
      inner_weight = inner_weight + hn::IfThenElseZero(is_inside, weights[0][tap]);
      outer_weight = outer_weight + hn::IfThenZeroElse(is_inside, weights[0][tap]);
      reads_fill = L::select(is_inside, reads_fill, L::splat(1));
      pixel[tap] = pixel[tap] - start;
      is_moved = L::select(L::is_equal(pixel[tap], L::splat_offset(tap)), is_moved, L::splat(1));
      if (joins_ends(sampling.padding))
        misfit = L::select(L::is_in_range(L::splat_offset(kTaps - 1) - pixel[tap]), misfit, nan);
    }
    fill_weight = hn::MulAdd(inner_weight, fill_weight, outer_weight);

    GRIDWARP_UNROLL
    for (int order = 0; order < kOrders; ++order) {
      if (order == 1 && slopes_need_fill) misfit = L::select(L::is_set(reads_fill), nan, misfit);
      Real* const to = box_weights(boxes.weight[order], point, kRank, kTaps);
      GRIDWARP_UNROLL
      for (int place = 0; place < kTaps; ++place) {
        auto sum = misfit;
        GRIDWARP_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) {
          sum = L::select(L::is_equal(pixel[tap], L::splat_offset(place)), sum + weights[order][tap], sum);
        }
        store(sum, to + (axis * kTaps + place) * kLanes<Real>);
      }
    }
  }
  store(offset, boxes.offset + point);
  store(fill_weight, boxes.fill_weight + point);
  store(reads_fill, boxes.reads_fill + point);
  store(is_moved * load(taps.covered + point), boxes.is_moved + point);
}

// Nearest reads the item's first pixel in place of the fill value, and lists those points.
template <class Real>
HWY_INLINE void fit_nearest_edge(const Taps<Real>& taps, int point, Vec<Offset<Real>> offset,
                                 Boxes<Real>& boxes) {
  using L = Simd<Real>;
  const Full<Offset<Real>> tag;
  const auto is_covered =
      L::is_set(taps.region[point] == Region::edge ? load(taps.covered + point) : L::splat(0));
  store(L::select_offset(is_covered, offset, L::splat_offset(0)), boxes.offset + point);
  boxes.filled_count += static_cast<int>(
      hn::CompressStore(hn::Iota(tag, 0) + L::splat_offset(point), hn::RebindMask(tag, hn::Not(is_covered)),
                        tag, boxes.filled + boxes.filled_count));
}

template <class Real, int kRank, class Filter, int kOrders>
HWY_FLATTEN void fit_block(const Block<Real>& block, const Window& window, Boxes<Real>& boxes) {
  using L = Simd<Real>;
  constexpr int kTaps = Filter::kTaps;
  const Taps<Real>& taps = block.taps;
  typename L::Offsets stride[kRank];
  for (int axis = 0; axis < kRank; ++axis) stride[axis] = L::splat_offset(window.stride[axis]);
  const std::int64_t item_stride = window.item_stride;
  boxes.filled_count = 0;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    const Region region = taps.region[point];
    if (kTaps > 1 && region != Region::interior) continue;
    auto offset = item_offsets(taps, item_stride, point);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis)
      offset = offset + load(taps.pixel[axis][0] + point) * stride[axis];
    store(offset, boxes.offset + point);
    if constexpr (kTaps == 1) {
      if (region != Region::interior) fit_nearest_edge(taps, point, offset, boxes);
    } else {
      repeat<kOrders * kRank>([&](auto index) GRIDWARP_INLINE {
        constexpr int kOrder = index / kRank;
        constexpr int kAxis = index % kRank;
        Vec<Real> weights[kTaps];
        geometry::weights<L, Filter, kOrder>(load(taps.fraction[kAxis] + point), weights);
        Real* const to = box_weights(boxes.weight[kOrder], point, kRank, kTaps);
        GRIDWARP_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) store(weights[tap], to + (kAxis * kTaps + tap) * kLanes<Real>);
      });
    }
  }
  if constexpr (kTaps > 1) {
    for (int point = 0; point < taps.points && !taps.all_interior; point += kLanes<Real>) {
      if (taps.region[point] == Region::edge)
        fit_edge<Real, kRank, Filter, kOrders>(block, window, point, boxes);
    }
  }
}

template <class Real>
void fit_boxes(const Block<Real>& block, const Window& window, bool with_slopes, Boxes<Real>& boxes) {
  visit_stencil(block.sampling, [&]<class Filter>(auto rank, Filter) {
    constexpr int kOrders = std::min(2, Filter::kTaps);
    assert(*std::min_element(window.size.begin(), window.size.begin() + rank) >= Filter::kTaps);
    (with_slopes ? fit_block<Real, rank, Filter, kOrders>
                 : fit_block<Real, rank, Filter, 1>)(block, window, boxes);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
