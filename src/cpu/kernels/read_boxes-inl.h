// The quick reader, for pictures and for planar images and volumes. It has a point in each lane,
// loads each row of a box in one piece, widens it in registers, and sums one axis after another.
//
// Its loops know nothing of edges. A box there has weights of 0 for pixels that are not taps, which
// is right unless such a pixel is not finite. So an edge point whose result is not finite is done
// again by the general reader, and that takes care of points with weights of NaN too.
#pragma once

#include "cpu/kernels/boxes-inl.h"
#include "cpu/kernels/read_corners-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Where the rows of the boxes of one vector are, in elements.
template <class Real>
struct BoxRows {
  const std::byte* start;
  const Offset<Real>* offsets;
  std::int64_t row_stride;
  std::int64_t layer_stride;
};

// The boxes of a block in some adjacent channels. Axes are in the order of box_axes(), and pixels
// and channels go upward in memory.
template <class Real>
struct BoxJob {
  // A copy of the boxes of one vector, for those so near the array's end that loads would pass it.
  struct Copy {
    static constexpr int kRowBytes = loaded_bytes<Real>(kMaxTaps * kMaxPixelStep);
    Offset<Real> offsets[kLanes<Real>];
    alignas(Real) std::byte pixels[kLanes<Real> * kMaxTaps * kMaxTaps * kRowBytes];
  };

  HWY_NOINLINE BoxRows<Real> copy_rows(int point, int taps, int step, int size, Copy& copy) const {
    const int length = (taps - 1) * step + channels;
    const int stride = Copy::kRowBytes / size;
    std::byte* to = copy.pixels;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      copy.offsets[lane] = lane * layers * taps * stride;
      for (int row = 0; row < layers * taps; ++row, to += Copy::kRowBytes) {
        const std::int64_t offset =
            rows.offsets[point + lane] + row % taps * rows.row_stride + row / taps * rows.layer_stride;
        std::fill_n(to, Copy::kRowBytes, std::byte{});
        std::copy_n(rows.start + offset * size, length * size, to);
      }
    }
    return {copy.pixels, copy.offsets, stride, std::int64_t{taps} * stride};
  }

  const Block<Real>& block;
  const Boxes<Real>& boxes;
  BoxRows<Real> rows;
  std::int64_t room;  // from the start of the highest row of a box at offset 0, in bytes
  PerAxis<int> axes;
  int layers;       // 1 for an image
  bool is_flipped;  // the taps of a row go downward in memory
  int channels;
};

// The weights of one vector of boxes, for one order of derivative.
template <class Real, int kTaps>
class BoxWeights {
 public:
  HWY_INLINE BoxWeights(const BoxJob<Real>& job, int order)
      : all_(job.boxes.weight[order]),
        rank_(job.block.sampling.rank),
        first_pixel_(job.axes[0] * kTaps + (job.is_flipped ? kTaps - 1 : 0)),
        pixel_step_(job.is_flipped ? -1 : 1),
        first_row_(job.axes[1] * kTaps),
        first_layer_(job.axes[2] * kTaps) {}

  [[nodiscard]] HWY_INLINE Vec<Real> of_pixel(int point, int tap) const { return at(point, first_pixel_ + tap * pixel_step_); }
  [[nodiscard]] HWY_INLINE Vec<Real> of_row(int point, int tap) const { return at(point, first_row_ + tap); }
  [[nodiscard]] HWY_INLINE Vec<Real> of_layer(int point, int tap) const {
    return rank_ == 3 ? at(point, first_layer_ + tap) : Simd<Real>::splat(1);
  }

 private:
  [[nodiscard]] HWY_INLINE Vec<Real> at(int point, int slot) const {
    return load(box_weights(all_, point, rank_, kTaps) + slot * kLanes<Real>);
  }

  const Real* all_;
  int rank_;
  int first_pixel_;
  int pixel_step_;
  int first_row_;
  int first_layer_;
};

// Calls visit(point, its BoxRows) for each vector that is not outside.
template <class T, int kStep, int kTaps, class Real, class Visit>
HWY_INLINE void for_each_box(const BoxJob<Real>& job, const Visit& visit) {
  using L = Simd<Real>;
  using Limits = std::numeric_limits<Offset<Real>>;
  constexpr std::int64_t kSize = sizeof(T);
  const auto first_unsafe = L::splat_offset(std::clamp<std::int64_t>(
      ((job.room - loaded_bytes<T>(kTaps * kStep)) >> std::countr_zero(sizeof(T))) + 1, Limits::min(), Limits::max()));
  const Taps<Real>& taps = job.block.taps;
  const PerAxis<std::uintptr_t> upcoming = job.block.upcoming;
  const BoxRows<Real> all = job.rows;
  const std::uintptr_t ahead =
      reinterpret_cast<std::uintptr_t>(all.start) + (kTaps - 1 + kRowsAhead) * all.row_stride * kSize;
  const std::uintptr_t last_layer = (job.layers - 1) * all.layer_stride * kSize;
  constexpr int kLanesPerPrefetch = std::clamp<int>(32 / (kStep * kSize), 4, 8);
  typename BoxJob<Real>::Copy copy;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    prefetch_coordinates<Real>(upcoming, point);
    if (taps.region[point] == Region::outside) continue;
    BoxRows<Real> rows = all;
    rows.offsets += point;
    GRIDWARP_UNROLL
    for (int lane = 0; lane < kLanes<Real>; lane += kLanesPerPrefetch) {
      prefetch(ahead + rows.offsets[lane] * kSize);
      if (last_layer != 0) prefetch(ahead + last_layer + rows.offsets[lane] * kSize);
    }
    if (HWY_UNLIKELY(!hn::AllTrue(Full<Offset<Real>>(), load(rows.offsets) < first_unsafe)))
      rows = job.copy_rows(point, kTaps, kStep, kSize, copy);
    visit(point, rows);
  }
}

// Calls visit(pixel, channel, values) for one row of each box.
template <class T, int kStep, int kTaps, class Real, class Visit>
HWY_INLINE void read_row(const BoxRows<Real>& rows, int layer, int row, const Visit& visit) {
  const T* const start =
      opaque(reinterpret_cast<const T*>(rows.start) + (layer * rows.layer_stride + row * rows.row_stride));
  for_each_adjacent<Real, kTaps * kStep>(start, rows.offsets, [&](auto index, Vec<Real> values) GRIDWARP_INLINE {
    visit(Constant<index / kStep>(), Constant<index % kStep>(), values);
  });
}

// Pixels of type T are kStep elements apart, and the first job.channels of those are channels.
template <class T, int kStep, int kTaps, class Real>
HWY_FLATTEN void gather_pixels(const BoxJob<Real>& job, Rows<Real> values) {
  const BoxWeights<Real, kTaps> weights(job, 0);
  const auto zero = Simd<Real>::splat(0);
  const int layers = job.layers;
  const int channels = job.channels;
  for_each_box<T, kStep, kTaps>(job, [&](int point, const BoxRows<Real>& rows) GRIDWARP_INLINE {
    Vec<Real> of_box[kStep];
    for (Vec<Real>& sum : of_box) sum = zero;
    int layer = 0;
    do {
      Vec<Real> of_layer[kStep];
      for (Vec<Real>& sum : of_layer) sum = zero;
#pragma GCC unroll 2
      for (int row = 0; row < kTaps; ++row) {
        Vec<Real> of_row[kStep];
        read_row<T, kStep, kTaps>(rows, layer, row, [&](auto pixel, auto channel, Vec<Real> read) GRIDWARP_INLINE {
          const auto weight = weights.of_pixel(point, pixel);
          of_row[channel] = pixel == 0 ? weight * read : hn::MulAdd(weight, read, of_row[channel]);
        });
        GRIDWARP_UNROLL
        for (int channel = 0; channel < kStep; ++channel)
          of_layer[channel] = hn::MulAdd(weights.of_row(point, row), of_row[channel], of_layer[channel]);
      }
      GRIDWARP_UNROLL
      for (int channel = 0; channel < kStep; ++channel)
        of_box[channel] = hn::MulAdd(weights.of_layer(point, layer), of_layer[channel], of_box[channel]);
    } while (++layer < layers);
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kStep; ++channel) {
      if (channel > 0 && channel >= channels) break;
      store(of_box[channel], values[channel] + point);
      prefetch_next_block(values[channel] + point, kBlockPoints);
    }
  });
}

// Adds the derivatives, by the fractions, of the sum of values * samples.
template <class T, int kStep, int kTaps, class Real>
HWY_FLATTEN void differentiate_pixels(const BoxJob<Real>& job, Rows<Real> values, Rows<Real> slopes) {
  const BoxWeights<Real, kTaps> weights(job, 0);
  const BoxWeights<Real, kTaps> derivatives(job, 1);
  const auto zero = Simd<Real>::splat(0);
  const int layers = job.layers;
  const int channels = job.channels;
  Real* const results[] = {slopes[job.axes[0]], slopes[job.axes[1]], slopes[job.axes[2]]};
  for_each_box<T, kStep, kTaps>(job, [&](int point, const BoxRows<Real>& rows) GRIDWARP_INLINE {
    Vec<Real> of_box[] = {zero, zero, zero};
    int layer = 0;
    do {
      auto layer_value = zero;
      Vec<Real> of_layer[] = {zero, zero};
#pragma GCC unroll 2
      for (int row = 0; row < kTaps; ++row) {
        auto row_value = zero;
        auto of_row = zero;
        auto dot = zero;
        read_row<T, kStep, kTaps>(rows, layer, row, [&](auto pixel, auto channel, Vec<Real> read) GRIDWARP_INLINE {
          if (channel == 0) dot = load(values[0] + point) * read;
          if (channel > 0 && channel < channels) dot = hn::MulAdd(load(values[channel] + point), read, dot);
          if (channel < kStep - 1) return;
          row_value = hn::MulAdd(weights.of_pixel(point, pixel), dot, row_value);
          of_row = hn::MulAdd(derivatives.of_pixel(point, pixel), dot, of_row);
        });
        layer_value = hn::MulAdd(weights.of_row(point, row), row_value, layer_value);
        of_layer[0] = hn::MulAdd(weights.of_row(point, row), of_row, of_layer[0]);
        of_layer[1] = hn::MulAdd(derivatives.of_row(point, row), row_value, of_layer[1]);
      }
      of_box[0] = hn::MulAdd(weights.of_layer(point, layer), of_layer[0], of_box[0]);
      of_box[1] = hn::MulAdd(weights.of_layer(point, layer), of_layer[1], of_box[1]);
      of_box[2] = hn::MulAdd(derivatives.of_layer(point, layer), layer_value, of_box[2]);
    } while (++layer < layers);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kMaxSpatialRank; ++axis)
      store(load(results[axis] + point) + of_box[axis], results[axis] + point);
    for (int channel = 0; channel < channels; ++channel) prefetch_next_block(values[channel] + point, kBlockPoints);
  });
}

// Calls move(job, its rows of `values`) for each set of channels that one load has.
template <class Real, class Move>
HWY_INLINE void for_each_box_job(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                                 Rows<Real> values, const Move& move) {
  const PointArray& array = planes.slice.array;
  const int taps = block.sampling.taps_per_axis();
  const PerAxis<int> axes = box_axes(planes.window.stride, block.sampling.rank);
  const auto stride = [&](int axis) { return planes.window.stride[axes[axis]]; };
  const int layers = block.sampling.rank == 3 ? taps : 1;
  const std::int64_t highest_row =
      std::max<std::int64_t>((taps - 1) * stride(1), 0) + std::max<std::int64_t>((layers - 1) * stride(2), 0);
  const int channels = planes.slice.channels;
  const int together = std::abs(array.channel_stride) == 1 && channels <= std::abs(stride(0)) ? channels : 1;
  const bool is_reversed = array.channel_stride < 0;
  for (int channel = 0; channel < channels; channel += together) {
    const std::int64_t lowest = (channel + (is_reversed ? together - 1 : 0)) * array.channel_stride +
                                std::min<std::int64_t>((taps - 1) * stride(0), 0);
    const std::byte* const start = planes.slice.data() + lowest * array.element_size;
    const Rows<Real> rows = values.from_row(channel);
    move(BoxJob<Real>{block, boxes, {start, boxes.offset, stride(1), stride(2)},
                      planes.end - start - highest_row * array.element_size, axes, layers, stride(0) < 0, together},
         is_reversed ? rows.reversed(together) : rows);
  }
}

// Calls visit(T(), Constant<step between pixels>(), Constant<taps per axis>()).
template <bool kIsSlope, class Real, class Visit>
HWY_INLINE void visit_pixel_format(const Sampling& sampling, const Planes<Real>& planes, const Visit& visit) {
  const DType dtype = planes.slice.array.dtype;
  const std::int64_t step = std::abs(planes.window.stride[box_axes(planes.window.stride, sampling.rank)[0]]);
  assert(has_box_reader(dtype, kDTypeOf<Real>, kIsSlope) && sampling.rank > 1 && sampling.taps_per_axis() > 1);
  visit_filter(sampling.mode, [&]<class Filter>(Filter) {
    visit_interpolable(dtype, [&]<class T>(T type) {
      if constexpr (Filter::kTaps > 1 && has_box_reader(kDTypeOf<T>, kDTypeOf<Real>, kIsSlope)) {
        visit_up_to<kMaxPixelStep>(static_cast<int>(step),
                                   [&](auto size) { visit(type, size, Constant<Filter::kTaps>()); });
      }
    });
  });
}

// Which points of an edge vector must be done again.
template <class Real>
HWY_INLINE auto is_in_doubt(const Boxes<Real>& boxes, int point, Vec<Real> result) {
  return hn::AndNot(hn::IsFinite(result), Simd<Real>::is_set(load(boxes.is_moved + point)));
}

template <class Real>
void gather_boxes(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                  Rows<Real> values) {
  using L = Simd<Real>;
  void (*gather)(const BoxJob<Real>&, Rows<Real>) = nullptr;
  visit_pixel_format<false>(block.sampling, planes, [&]<class T>(T, auto step, auto taps) {
    gather = gather_pixels<T, step, taps, Real>;
  });
  for_each_box_job(block, boxes, planes, values, gather);

  const Taps<Real>& taps = block.taps;
  const int channels = planes.slice.channels;
  for (int point = 0; point < taps.points && !taps.all_interior; point += kLanes<Real>) {
    if (taps.region[point] == Region::interior) continue;
    Real again[kGroupChannels * kLanes<Real>];
    bool has_again = false;
    for (int channel = 0; channel < channels; ++channel) {
      auto value = L::splat(planes.fill[channel]);
      if (taps.region[point] == Region::edge) {
        const auto is_covered = L::is_set(load(taps.covered + point));
        const auto inner = load(values[channel] + point);
        const auto whole = L::select(L::is_set(load(boxes.reads_fill + point)),
                                     hn::MulAdd(load(boxes.fill_weight + point), value, inner), inner);
        value = L::select(is_covered, whole, value);
        const auto is_suspect = is_in_doubt(boxes, point, inner);
        if (HWY_UNLIKELY(!L::none(is_suspect))) {
          if (!std::exchange(has_again, true)) CornerReader<Real>(block, planes).gather(point, {again, kLanes<Real>});
          value = L::select(is_suspect, load(again + channel * kLanes<Real>), value);
        }
      }
      store(value, values[channel] + point);
    }
  }
}

template <class Real>
void slope_of_boxes(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                    Rows<Real> values, Rows<Real> gradient) {
  using L = Simd<Real>;
  void (*differentiate)(const BoxJob<Real>&, Rows<Real>, Rows<Real>) = nullptr;
  visit_pixel_format<true>(block.sampling, planes, [&]<class T>(T, auto step, auto taps) {
    differentiate = differentiate_pixels<T, step, taps, Real>;
  });
  RowBuffer<Real, kMaxSpatialRank> buffer;
  const Rows<Real> sums = buffer.rows();
  const Taps<Real>& taps = block.taps;
  for (int point = 0; point < taps.points; point += kLanes<Real>) {
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) store(L::splat(0), sums[axis] + point);
  }
  for_each_box_job(block, boxes, planes, values,
                   [&](const BoxJob<Real>& job, Rows<Real> own) { differentiate(job, own, sums); });

  const int rank = block.sampling.rank;
  for (int point = 0; point < taps.points; point += kLanes<Real>) {
    if (taps.region[point] == Region::outside) continue;
    if (taps.region[point] == Region::edge) {
      auto total = L::splat(0);
      for (int axis = 0; axis < rank; ++axis) total = total + load(sums[axis] + point);
      const auto is_suspect = is_in_doubt(boxes, point, total);
      if (HWY_UNLIKELY(!L::none(is_suspect))) {
        Vec<Real> again[kMaxSpatialRank];
        CornerReader<Real>(block, planes).differentiate(point, values.from_point(point), again);
        for (int axis = 0; axis < rank; ++axis)
          store(L::select(is_suspect, again[axis], load(sums[axis] + point)), sums[axis] + point);
      }
    }
    for (int axis = 0; axis < rank; ++axis) add_slope(block, axis, point, load(sums[axis] + point), gradient);
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
