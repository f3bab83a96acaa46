// The quick reader, for pictures and for planar images and volumes. It has a point in each lane,
// loads each row of a box in one piece, widens it in registers, and sums one axis after another.
//
// Its loops know nothing of edges. A box there has weights of 0 for pixels that are not taps, which
// is right unless such a pixel is not finite. So an edge point whose result is not finite is done
// again by the general reader, and that takes care of points with weights of NaN too.
#pragma once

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

// The boxes of a block in some adjacent channels. Axes are in the order of BoxLayout, and pixels
// and channels go upward in memory.
template <class Real>
struct BoxJob {
  // A copy of the boxes of one vector, for those so near the array's end that loads would pass it.
  struct Copy {
    static constexpr int kRowBytes = loaded_bytes<Real>(Cubic::kTaps * kMaxPixelStep);
    Offset<Real> offsets[kLanes<Real>];
    alignas(Real) std::byte pixels[kLanes<Real> * kMaxTaps * kMaxTaps * kRowBytes];
  };

  HWY_NOINLINE BoxRows<Real> copy_rows(int point, int taps, int size, Copy& copy) const {
    const int stride = Copy::kRowBytes / size;
    std::byte* to = copy.pixels;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      copy.offsets[lane] = lane * layers * taps * stride;
      for (int row = 0; row < layers * taps; ++row, to += Copy::kRowBytes) {
        const std::int64_t offset = rows.offsets[point + lane] + row % taps * rows.row_stride +
                                    row / taps * rows.layer_stride;
        const std::byte* const from = rows.start + offset * size;
        if (end - from >= Copy::kRowBytes) {
          std::memcpy(to, from, Copy::kRowBytes);
        } else {
          std::memset(to, 0, Copy::kRowBytes);
          std::memcpy(to, from, end - from);
        }
      }
    }
    return {copy.pixels, copy.offsets, stride, std::int64_t{taps} * stride};
  }

  const Block<Real>& block;
  const Boxes<Real>& boxes;
  BoxRows<Real> rows;
  const std::byte* end;
  std::int64_t room;  // up to `end`, from the start of the highest row of a box at offset 0
  int layers;         // 1 for an image
  int channels;
};

// Calls visit(point, its BoxRows) for each vector that is not outside.
template <class T, int kStep, int kTaps, class Real, class Visit>
HWY_INLINE void for_each_box(const BoxJob<Real>& job, int layers, const Visit& visit) {
  using L = Simd<Real>;
  using Limits = std::numeric_limits<Offset<Real>>;
  constexpr std::int64_t kSize = sizeof(T);
  const auto first_unsafe = L::splat_offset(std::clamp<std::int64_t>(
      ((job.room - loaded_bytes<T>(kTaps * kStep)) >> std::countr_zero(sizeof(T))) + 1,
      Limits::min(), Limits::max()));
  const Taps<Real>& taps = job.block.taps;
  const BoxRows<Real> all = job.rows;
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(all.start) +
                               (kTaps - 1 + kRowsAhead) * all.row_stride * kSize;
  const std::uintptr_t last_layer = (layers - 1) * all.layer_stride * kSize;
  constexpr int kLanesPerPrefetch = std::clamp<int>(32 / (kStep * kSize), 4, 8);
  typename BoxJob<Real>::Copy copy;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    if (taps.region[point] == Region::outside) continue;
    BoxRows<Real> rows = all;
    rows.offsets += point;
    GRIDWARP_UNROLL
    for (int lane = 0; lane < kLanes<Real>; lane += kLanesPerPrefetch) {
      prefetch(ahead + rows.offsets[lane] * kSize);
      if (layers > 1) prefetch(ahead + last_layer + rows.offsets[lane] * kSize);
    }
    if (HWY_UNLIKELY(!hn::AllTrue(Full<Offset<Real>>(), load(rows.offsets) < first_unsafe)))
      rows = job.copy_rows(point, kTaps, kSize, copy);
    visit(point, rows);
  }
}

// Calls visit(row, pixels) for each row of one layer of a vector of boxes, where pixels(visit)
// calls visit(pixel, channel, values) for each element of the row.
template <class T, int kStep, int kTaps, class Real, class Visit>
HWY_INLINE void for_each_row(const BoxRows<Real>& rows, int layer, const Visit& visit) {
  // Short rows go in pairs, which share the loads of their offsets.
  constexpr int kAtOnce = kTaps % 2 == 0 && loaded_bytes<T>(kTaps * kStep) == 16 ? 2 : 1;
  const T* const start = reinterpret_cast<const T*>(rows.start) + layer * rows.layer_stride;
  HWY_UNROLL(1)
  for (int first = 0; first < kTaps; first += kAtOnce) {
    const Adjacent<Real, T, kAtOnce, kTaps * kStep> read(start + first * rows.row_stride,
                                                         rows.row_stride, rows.offsets);
    repeat<kAtOnce>([&](auto row) GRIDWARP_INLINE {
      visit(first + row, [&](const auto& take) GRIDWARP_INLINE {
        repeat<kTaps * kStep>([&](auto index) GRIDWARP_INLINE {
          take(Constant<index / kStep>(), Constant<index % kStep>(),
               read.template element<index>(row));
        });
      });
    });
  }
}

template <class Vector, int kCount>
HWY_INLINE void add_weighted(Vector weight, const Vector (&values)[kCount],
                             Vector (&sums)[kCount]) {
  repeat<kCount>([&](auto index) GRIDWARP_INLINE {
    sums[index] = hn::MulAdd(weight, values[index], sums[index]);
  });
}

// Pixels of type T are kStep elements apart, and the first job.channels of those are channels.
template <class T, int kStep, int kTaps, bool kIsFlat, class Real>
HWY_FLATTEN void gather_pixels(const BoxJob<Real>& job, Rows<Real> values) {
  const auto& weights = job.boxes.weight[0];
  const int layers = kIsFlat ? 1 : job.layers;
  const int channels = job.channels;
  for_each_box<T, kStep, kTaps>(
      job, layers, [&](int point, const BoxRows<Real>& rows) GRIDWARP_INLINE {
        Vec<Real> of_box[kStep];
        set_to_zero(of_box);
        for (int layer = 0;;) {
          Vec<Real> of_layer[kStep];
          set_to_zero(of_layer);
          for_each_row<T, kStep, kTaps>(
              rows, layer, [&](int row, const auto& pixels) GRIDWARP_INLINE {
                Vec<Real> of_row[kStep];
                pixels([&](auto pixel, auto channel, Vec<Real> read) GRIDWARP_INLINE {
                  const auto weight = load(weights[0][pixel] + point);
                  of_row[channel] =
                      pixel == 0 ? weight * read : hn::MulAdd(weight, read, of_row[channel]);
                });
                add_weighted(load(weights[1][row] + point), of_row, of_layer);
              });
          add_weighted(load(weights[2][layer] + point), of_layer, of_box);
          if (++layer == layers) break;
        }
        repeat<kStep>([&](auto channel) GRIDWARP_INLINE {
          if (channel > 0 && channel >= channels) return;
          store(of_box[channel], values[channel] + point);
          prefetch_next_block(values[channel] + point, kBlockPoints);
        });
      });
}

// Adds the derivatives, by the fractions, of the sum of values * samples. Axes are the reader's.
template <class T, int kStep, int kTaps, bool kIsFlat, class Real>
HWY_FLATTEN void differentiate_pixels(const BoxJob<Real>& job, Rows<Real> values,
                                      Row<Real>* slopes) {
  const auto& weights = job.boxes.weight[0];
  const auto& derivatives = job.boxes.weight[1];
  const int layers = kIsFlat ? 1 : job.layers;
  const int channels = job.channels;
  for_each_box<T, kStep, kTaps>(
      job, layers, [&](int point, const BoxRows<Real>& rows) GRIDWARP_INLINE {
        // Each has the slopes along the axes so far, and the first two have the value after those.
        Vec<Real> of_box[3];
        set_to_zero(of_box);
        for (int layer = 0;;) {
          Vec<Real> of_layer[3];
          set_to_zero(of_layer);
          for_each_row<T, kStep, kTaps>(
              rows, layer, [&](int row, const auto& pixels) GRIDWARP_INLINE {
                Vec<Real> of_row[2];
                set_to_zero(of_row);
                auto dot = Simd<Real>::splat(0);
                pixels([&](auto pixel, auto channel, Vec<Real> read) GRIDWARP_INLINE {
                  if (channel == 0) dot = load(values[0] + point) * read;
                  if (channel > 0 && channel < channels)
                    dot = hn::MulAdd(load(values[channel] + point), read, dot);
                  if (channel < kStep - 1) return;
                  of_row[0] = hn::MulAdd(load(derivatives[0][pixel] + point), dot, of_row[0]);
                  of_row[1] = hn::MulAdd(load(weights[0][pixel] + point), dot, of_row[1]);
                });
                of_layer[0] = hn::MulAdd(load(weights[1][row] + point), of_row[0], of_layer[0]);
                of_layer[1] = hn::MulAdd(load(derivatives[1][row] + point), of_row[1], of_layer[1]);
                of_layer[2] = hn::MulAdd(load(weights[1][row] + point), of_row[1], of_layer[2]);
              });
          of_box[0] = hn::MulAdd(load(weights[2][layer] + point), of_layer[0], of_box[0]);
          of_box[1] = hn::MulAdd(load(weights[2][layer] + point), of_layer[1], of_box[1]);
          of_box[2] = hn::MulAdd(load(derivatives[2][layer] + point), of_layer[2], of_box[2]);
          if (++layer == layers) break;
        }
        repeat<kMaxSpatialRank>([&](auto axis) GRIDWARP_INLINE {
          store(load(slopes[axis] + point) + of_box[axis], slopes[axis] + point);
        });
        repeat<kStep>([&](auto channel) GRIDWARP_INLINE {
          if (channel < channels) prefetch_next_block(values[channel] + point, kBlockPoints);
        });
      });
}

// Calls move(job, its rows of `values`) for each set of channels that one load has.
template <class Real, class Move>
HWY_INLINE void for_each_box_job(const Block<Real>& block, const Boxes<Real>& boxes,
                                 const Planes<Real>& planes, Rows<Real> values, const Move& move) {
  const PointArray& array = planes.slice.array;
  const int taps = block.sampling.taps_per_axis();
  const auto stride = [&](int axis) { return planes.layout.stride(axis); };
  const int layers = block.sampling.rank == 3 ? taps : 1;
  const std::int64_t highest_row = std::max<std::int64_t>((taps - 1) * stride(1), 0) +
                                   std::max<std::int64_t>((layers - 1) * stride(2), 0);
  const int channels = planes.slice.channels;
  const int together =
      std::abs(array.channel_stride) == 1 && channels <= std::abs(stride(0)) ? channels : 1;
  const bool is_reversed = array.channel_stride < 0;
  for (int channel = 0; channel < channels; channel += together) {
    const std::int64_t lowest =
        (channel + (is_reversed ? together - 1 : 0)) * array.channel_stride +
        std::min<std::int64_t>((taps - 1) * stride(0), 0);
    const std::byte* const start = planes.slice.data() + lowest * array.element_size;
    const Rows<Real> rows = values.from_row(channel);
    move(BoxJob<Real>{block,
                      boxes,
                      {start, boxes.offset, stride(1), stride(2)},
                      planes.end,
                      planes.end - start - highest_row * array.element_size,
                      layers,
                      together},
         is_reversed ? rows.reversed(together) : rows);
  }
}

// Calls visit(T(), Constant<step between pixels>(), Constant<taps per axis>(),
// is_flat: whether the box is known to have one layer).
template <bool kIsSlope, class Real, class Visit>
HWY_INLINE void visit_pixel_format(const Sampling& sampling, const Planes<Real>& planes,
                                   const Visit& visit) {
  const DType dtype = planes.slice.array.dtype;
  const std::int64_t step = std::abs(planes.layout.stride(0));
  assert(has_box_reader(dtype, kDTypeOf<Real>, sampling.taps_per_axis(), kIsSlope) &&
         sampling.rank > 1 && sampling.taps_per_axis() > 1);
  visit_filter(sampling.mode, [&]<class Filter>(Filter) {
    visit_common_type(dtype, [&]<class T>(T type) {
      if constexpr (Filter::kTaps > 1 &&
                    has_box_reader(kDTypeOf<T>, kDTypeOf<Real>, Filter::kTaps, kIsSlope)) {
        visit_up_to<most_pixel_step(Filter::kTaps)>(static_cast<int>(step), [&](auto size) {
          // The smallest boxes have so little work that a loop over one layer would show.
          if constexpr (size == 1 && Filter::kTaps == 2) {
            if (sampling.rank == 2) return visit(type, size, Constant<2>(), std::true_type());
          }
          visit(type, size, Constant<Filter::kTaps>(), std::false_type());
        });
      }
    });
  });
}

// Which points of an edge vector must be done again.
template <class Real>
HWY_INLINE auto is_in_doubt(const Boxes<Real>& boxes, int point, Vec<Real> result) {
  return hn::AndNot(hn::IsFinite(result), Simd<Real>::is_set(load(boxes.is_moved + point)));
}

// Whether the results of the clipped vectors, in that many rows, are all finite.
template <class Real>
bool confirm_clipping(const Taps<Real>& taps, Rows<Real> results, int rows) {
  using L = Simd<Real>;
  auto is_finite = hn::FirstN(Full<Real>(), kLanes<Real>);
  for (int point = 0; point < taps.points; point += kLanes<Real>) {
    if (taps.region[point] != Region::clipped) continue;
    for (int row = 0; row < rows; ++row)
      is_finite = L::both(is_finite, hn::IsFinite(load(results[row] + point)));
  }
  return L::all(is_finite);
}

template <class Real>
void gather_boxes(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                  Rows<Real> values) {
  using L = Simd<Real>;
  void (*gather)(const BoxJob<Real>&, Rows<Real>) = nullptr;
  visit_pixel_format<false>(block.sampling, planes,
                            [&]<class T>(T, auto step, auto taps, auto is_flat) {
                              gather = gather_pixels<T, step, taps, is_flat, Real>;
                            });
  for_each_box_job(block, boxes, planes, values, gather);

  const Taps<Real>& taps = block.taps;
  const int channels = planes.slice.channels;
  for (int point = 0; point < taps.points && !taps.all_interior; point += kLanes<Real>) {
    if (taps.region[point] == Region::interior || taps.region[point] == Region::clipped) continue;
    Real again[kGroupChannels * kLanes<Real>];
    bool has_again = false;
    for (int channel = 0; channel < channels; ++channel) {
      auto value = L::splat(planes.fill[channel]);
      if (taps.region[point] == Region::edge) {
        const auto is_covered = L::is_set(load(taps.covered + point));
        const auto inner = load(values[channel] + point);
        const auto whole =
            L::select(L::is_set(load(boxes.reads_fill + point)),
                      hn::MulAdd(load(boxes.fill_weight + point), value, inner), inner);
        value = L::select(is_covered, whole, value);
        const auto is_suspect = is_in_doubt(boxes, point, inner);
        if (HWY_UNLIKELY(!L::none(is_suspect))) {
          if (!std::exchange(has_again, true))
            CornerReader<Real>(block, planes).gather(point, {again, kLanes<Real>});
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
  void (*differentiate)(const BoxJob<Real>&, Rows<Real>, Row<Real>*) = nullptr;
  visit_pixel_format<true>(block.sampling, planes,
                           [&]<class T>(T, auto step, auto taps, auto is_flat) {
                             differentiate = differentiate_pixels<T, step, taps, is_flat, Real>;
                           });
  alignas(kCacheLine) Row<Real> buffer[kMaxSpatialRank];
  Real* const sums[] = {buffer[planes.layout.swapped(0)], buffer[planes.layout.swapped(1)],
                        buffer[planes.layout.swapped(2)]};
  const Taps<Real>& taps = block.taps;
  for (int point = 0; point < taps.points; point += kLanes<Real>) {
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) store(L::splat(0), buffer[axis] + point);
  }
  for_each_box_job(block, boxes, planes, values, [&](const BoxJob<Real>& job, Rows<Real> own) {
    differentiate(job, own, buffer);
  });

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
    for (int axis = 0; axis < rank; ++axis)
      add_slope(block, axis, point, load(sums[axis] + point), gradient);
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
