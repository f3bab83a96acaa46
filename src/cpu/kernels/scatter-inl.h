// The scatter for few channels. Such a pixel fills little of a vector, so a row of a box is added
// in one piece where that is possible.
#pragma once

#include "cpu/kernels/boxes-inl.h"
#include "cpu/kernels/channels-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Leaves one vector of points in `to`, with kWidth channels of each side by side. Channels beyond
// the last repeat it: they are summed too, and dropped.
template <int kWidth, class Real>
HWY_INLINE void interleave(Rows<Real> values, int channels, Real* to) {
  const auto row = [&](int channel)
                       GRIDWARP_INLINE { return values[std::min(channel, channels - 1)]; };
  if constexpr (kWidth <= 4) {
    Vec<Real> vectors[kWidth];
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kWidth; ++channel) vectors[channel] = load(row(channel));
    store_interleaved(Full<Real>(), vectors, to);
  } else {
    constexpr int kSide = std::min(kWidth, kLanes<Real>);
    const hn::CappedTag<Real, kSide> tag;
    for (int point = 0; point < kLanes<Real>; point += kSide) {
      for (int channel = 0; channel < kWidth; channel += kSide) {
        hn::Vec<decltype(tag)> square[kSide];
        GRIDWARP_UNROLL
        for (int index = 0; index < kSide; ++index)
          square[index] = hn::LoadU(tag, row(channel + index) + point);
        transpose(tag, square);
        GRIDWARP_UNROLL
        for (int index = 0; index < kSide; ++index)
          hn::StoreU(square[index], tag, to + (point + index) * kWidth + channel);
      }
    }
  }
}

// The same for sums of a wider type.
template <int kWidth, class Real>
  requires std::is_same_v<Real, float>
HWY_INLINE void interleave(Rows<Real> values, int channels, double* to) {
  alignas(kCacheLine) Real narrow[kWidth * kLanes<Real>];
  interleave<kWidth>(values, channels, narrow);
  std::ranges::copy(narrow, to);
}

// The boxes of a block, moved into a tile. Taps beyond the tile are dropped.
template <class Real>
struct alignas(kCacheLine) TileBoxes {
  Row<Offset<Real>, kBlockPoints> offset;
  Row<Real, kBlockPoints> weight[kMaxSpatialRank][Cubic::kTaps];
  PointList covered;
};

template <class Filter, class Real>
HWY_NOINLINE HWY_FLATTEN void fit_to_tile(const Taps<Real>& taps, const Window& tile, int axis,
                                          TileBoxes<Real>& boxes) {
  using L = Simd<Real>;
  constexpr int kTaps = Filter::kTaps;
  const auto origin = L::splat_offset(tile.origin[axis]);
  const auto highest = L::splat_offset(tile.size[axis] - kTaps);
  const auto stride = L::splat_offset(tile.stride[axis]);
  const std::int64_t item_stride = tile.item_stride;
  for (std::int64_t point = 0, end = taps.points; point < end; point += kLanes<Real>) {
    const Region region = region_of(taps, point);
    if (region == Region::outside) continue;
    const Rows<Real> weights{boxes.weight[axis][0] + point, kRowStride<Real, kBlockPoints>};
    const auto fraction = load(taps.fraction[axis] + point);
    auto start = load(taps.pixel[axis][0] + point) - origin;
    if (region == Region::interior && L::all(L::is_in_range(L::range_sign(start, highest)))) {
      store_weights<Filter, 0>(fraction, weights);
    } else {
      typename L::Offsets pixel[kTaps];
      repeat<kTaps>([&](auto tap) GRIDWARP_INLINE {
        pixel[tap] = region == Region::interior ? start + L::splat_offset(tap)
                                                : load(taps.pixel[axis][tap] + point) - origin;
      });
      start = fit_box(pixel, highest);
      store_fitted_weights<Filter>(fraction, 0, pixel, weights);
    }
    const auto before = axis == 0 ? item_offsets(taps, item_stride, static_cast<int>(point))
                                  : load(boxes.offset + point);
    store(before + start * stride, boxes.offset + point);
  }
}

// Adds weights[row][point] * addends[point] to each row of one layer of the boxes. Neighbouring
// points overlap in part, and a load of what a recent store has half written waits for that store
// to reach the cache. So the points are cut into kStretches, which take turns.
template <int kTaps, int kLength, class Real, class Sum>
HWY_NOINLINE void add_rows(const TileBoxes<Real>& boxes, const Row<Real, kBlockPoints>* weights,
                           const Sum* addends, std::int64_t row_stride, Sum* sums) {
  constexpr int kStretches = 16;
  constexpr int kPart = std::min(kLength, kLanes<Sum>);
  const hn::CappedTag<Sum, kPart> tag;
  Sum* rows[kTaps];
  for (int row = 0; row < kTaps; ++row) rows[row] = opaque(sums + row * row_stride);
  const auto add = [&](std::int64_t point) GRIDWARP_INLINE {
    const std::int64_t offset = boxes.offset[point];
    for (int part = 0; part < kLength; part += kPart) {
      const auto addend = hn::LoadU(tag, addends + point * kLength + part);
      repeat<kTaps>([&](auto row) GRIDWARP_INLINE {
        Sum* const to = rows[row] + offset + part;
        hn::StoreU(hn::MulAdd(hn::Set(tag, weights[row][point]), addend, hn::LoadU(tag, to)), tag,
                   to);
      });
    }
  };
  const std::int16_t* const points = boxes.covered.points;
  const std::int64_t count = boxes.covered.count;
  const std::int64_t each = count / kStretches;
  for (std::int64_t turn = 0; turn < each; ++turn) {
#pragma GCC unroll 4
    for (int stretch = 0; stretch < kStretches; ++stretch) add(points[stretch * each + turn]);
  }
  for (std::int64_t rest = each * kStretches; rest < count; ++rest) add(points[rest]);
}

// A box may hold pixels that are not taps, with weights of 0. So if an addend is not finite, this
// adds nothing, and returns false.
template <class Filter, int kWidth, class Real, class Sum>
HWY_NOINLINE bool scatter_boxes(const Block<Real>& block, const Window& tile, Rows<Real> values,
                                int channels, Sum* sums) {
  constexpr int kTaps = Filter::kTaps;
  constexpr int kLength = kTaps * kWidth;  // of a row of a box
  const Taps<Real>& taps = block.taps;
  const int rank = block.sampling.rank;
  const int points = taps.points;
  TileBoxes<Real> boxes;
  for (int axis = 0; axis < rank; ++axis) fit_to_tile<Filter>(taps, tile, axis, boxes);

  // For each point, the row of its values times the weights along x.
  alignas(kCacheLine) Sum addends[kBlockPoints * kLength];
  FiniteCheck<Real> check;
  for (int point = 0; point < points; point += kLanes<Real>) {
    if (region_of(taps, point) == Region::outside) continue;
    Vec<Real> products[kLength];
    repeat<kWidth>([&](auto channel) GRIDWARP_INLINE {
      const Real* const row = values[std::min<int>(channel, channels - 1)] + point;
      prefetch_ahead(row);
      repeat<kTaps>([&](auto tap) GRIDWARP_INLINE {
        products[tap * kWidth + channel] = load(boxes.weight[0][tap] + point) * load(row);
        check.take(products[tap * kWidth + channel]);
      });
    });
    // As if the products were the channels of one wide pixel.
    interleave<kLength, Real>({reinterpret_cast<Real*>(products), kLanes<Real>}, kLength,
                              addends + point * kLength);
  }
  if (!check.passes()) return false;
  list_by_cover<true>(taps, boxes.covered);

  if (rank == 2) {
    add_rows<kTaps, kLength>(boxes, boxes.weight[1], addends, tile.stride[1], sums);
    return true;
  }
  Row<Real, kBlockPoints>* const of_layer = boxes.weight[0];  // those along x are no longer needed
  for (int layer = 0; layer < kTaps; ++layer) {
    for (int point = 0; point < points; point += kLanes<Real>) {
      if (region_of(taps, point) == Region::outside) continue;
      repeat<kTaps>([&](auto row) GRIDWARP_INLINE {
        store(load(boxes.weight[1][row] + point) * load(boxes.weight[2][layer] + point),
              of_layer[row] + point);
      });
    }
    add_rows<kTaps, kLength>(boxes, of_layer, addends, tile.stride[1],
                             sums + layer * tile.stride[2]);
  }
  return true;
}

template <class Real, class Sum>
void scatter_few_channels(const Block<Real>& block, const TileView<Sum>& tile, Rows<Real> values) {
  const Sampling& sampling = block.sampling;
  const Window& window = tile.window;
  const auto width = static_cast<unsigned>(window.stride[0]);
  assert(std::has_single_bit(width) && tile.channels <= window.stride[0] &&
         block.taps.points <= kBlockPoints);
  const bool has_boxes =
      sampling.rank > 1 && block.directions.empty() && !joins_ends(sampling.padding) &&
      *std::min_element(window.size.begin(), window.size.begin() + sampling.rank) >=
          sampling.taps_per_axis();
  visit_up_to<std::bit_width(unsigned{kMaxPixelStep})>(
      static_cast<int>(std::bit_width(width)), [&](auto bits) {
        constexpr int kWidth = 1 << (bits - 1);
        const bool is_done = has_boxes && visit_filter(sampling.mode, [&]<class Filter>(Filter) {
                               if constexpr (reads_pictures(Filter::kTaps)) {
                                 return scatter_boxes<Filter, kWidth>(block, window, values,
                                                                      tile.channels, tile.sums);
                               } else {
                                 return false;
                               }
                             });
        if (is_done) return;
        alignas(kCacheLine) Real by_point[kBlockPoints * kWidth];
        for (int point = 0; point < block.taps.points; point += kLanes<Real>)
          interleave<kWidth>(values.from_column(point), tile.channels, by_point + point * kWidth);
        scatter_channels<Real, Sum>(block, {window, tile.sums, kWidth, 1}, {by_point, kWidth});
      });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
