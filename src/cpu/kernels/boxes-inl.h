// From the taps of vectors that are not interior to their boxes. See Boxes.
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

template <class Real, int kRank, class Filter, int kOrders>
HWY_NOINLINE HWY_FLATTEN void fit_boxes(const Sampling& sampling, const Taps<Real>& taps,
                                        const BoxRequest<Real>& request) {
  using L = Simd<Real>;
  constexpr int kTaps = Filter::kTaps;
  const Window window = request.layout.window;  // copies, which the stores cannot alias
  Boxes<Real>& boxes = request.boxes;
  const auto zero = L::splat(0);
  const auto nan = L::splat(std::numeric_limits<Real>::quiet_NaN());
  const bool slopes_need_fill = sampling.fill != 0 || !sampling.channel_fill.empty();
  const bool may_misfit = joins_ends(sampling.padding);
  Rows<Real> rows[kOrders][kRank];
  for (int index = 0; index < kOrders * kRank; ++index)
    rows[index / kRank][index % kRank] = weight_rows(request, index / kRank, index % kRank, kTaps);
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    if (taps.region[point] != Region::edge) continue;
    auto offset = item_offsets(taps, window.item_stride, point);
    auto fill_weight = zero;
    auto reads_fill = zero;
    auto is_moved = zero;
    GRIDWARP_UNROLL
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
        if (may_misfit)
          misfit = L::select(L::is_in_range(L::splat_offset(kTaps - 1) - pixel[tap]), misfit, nan);
      }
      fill_weight = hn::MulAdd(inner_weight, fill_weight, outer_weight);

      GRIDWARP_UNROLL
      for (int order = 0; order < kOrders; ++order) {
        if (order == 1 && slopes_need_fill) misfit = L::select(L::is_set(reads_fill), nan, misfit);
        const Rows<Real> to = rows[order][axis];
        GRIDWARP_UNROLL
        for (int place = 0; place < kTaps; ++place) {
          auto sum = misfit;
          GRIDWARP_UNROLL
          for (int tap = 0; tap < kTaps; ++tap) {
            sum = L::select(L::is_equal(pixel[tap], L::splat_offset(place)),
                            sum + weights[order][tap], sum);
          }
          store(sum, to[place] + point);
        }
      }
    }
    // Points with no tap inside read the first box, which is in the cache and far from the array's
    // end.
    const auto covered = load(taps.covered + point);
    store(L::select_offset(L::is_set(covered), offset, L::splat_offset(0)), boxes.offset + point);
    store(fill_weight, boxes.fill_weight + point);
    store(reads_fill, boxes.reads_fill + point);
    store(is_moved * covered, boxes.is_moved + point);
  }
}

// For nearest under a rule with no fill value, which leaves every tap inside.
template <class Real, int kRank>
HWY_INLINE void fit_pixel(const Taps<Real>& taps, int point, const BoxRequest<Real>& request) {
  const Window& window = request.layout.window;
  auto offset = item_offsets(taps, window.item_stride, point);
  for (int axis = 0; axis < kRank; ++axis)
    offset =
        offset + load(taps.pixel[axis][0] + point) * Simd<Real>::splat_offset(window.stride[axis]);
  store(offset, request.boxes.offset + point);
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
