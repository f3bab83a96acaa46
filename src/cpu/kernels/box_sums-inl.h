// The loops of the box reader. They have a point in each lane, load each row of a box in one piece,
// widen it in registers, and sum one axis after another. They know nothing of edges.
#pragma once

#include "cpu/kernels/adjacent-inl.h"
#include "cpu/kernels/taps-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Where the rows of boxes are, in elements.
template <class Real>
struct BoxRows {
  const std::byte* start;
  const Offset<Real>* offsets;
  std::int64_t row_stride;
  std::int64_t layer_stride;
};

// The boxes of the points [first, end) of a block, in some adjacent channels. Axes are in the order
// of BoxLayout, and pixels and channels go upward in memory.
template <class Real>
struct BoxJob {
  const Taps<Real>& taps;
  const Boxes<Real>& boxes;
  const BoxLayout& layout;
  BoxRows<Real> rows;
  int layers;  // 1 for an image
  int channels;
  int first;
  int end;
  Rows<Real> values;
  Rows<Real> slopes;  // by the image's axes
};

// The weights of a vector of boxes, with kOrders orders of derivative. See stores_weights().
template <int kTaps, int kOrders, class Real>
class BoxWeights {
 public:
  HWY_INLINE BoxWeights(const BoxJob<Real>& job, int layers)
      : boxes_(job.boxes), is_volume_(layers > 1), is_flipped_(job.layout.stride(0) < 0) {
    for (int axis = 0; axis < kMaxSpatialRank; ++axis)
      fractions_[axis] = job.taps.fraction[job.layout.swapped(axis)];
  }

  HWY_INLINE void move_to(std::int64_t point, Region region) {
    point_ = point;
    if constexpr (!stores_weights(kTaps)) {
      if (HWY_UNLIKELY(region == Region::edge)) {
        repeat<kMaxSpatialRank>([&](auto axis) GRIDWARP_INLINE { fetch(axis); });
        return;
      }
      work_out(0);
      work_out(1);
      is_volume_ ? work_out(2) : fetch(2);
      if (HWY_UNLIKELY(is_flipped_))
        repeat<kOrders>([&](auto order)
                            GRIDWARP_INLINE { std::swap(own_[order][0][0], own_[order][0][1]); });
    }
  }

  HWY_INLINE Vec<Real> operator()(int order, int axis, int pixel) const {
    return stores_weights(kTaps) ? stored(order, axis, pixel) : own_[order][axis][pixel];
  }

 private:
  [[nodiscard]] HWY_INLINE Vec<Real> stored(int order, int axis, int pixel) const {
    return load(boxes_.weight[order][axis][pixel] + point_);
  }

  HWY_INLINE void fetch(int axis) {
    repeat<kOrders * kTaps>([&](auto index) GRIDWARP_INLINE {
      own_[index / kTaps][axis][index % kTaps] = stored(index / kTaps, axis, index % kTaps);
    });
  }

  HWY_INLINE void work_out(int axis) {
    repeat<kOrders>([&](auto order) GRIDWARP_INLINE {
      geometry::weights<Simd<Real>, Linear, order>(load(fractions_[axis] + point_),
                                                   own_[order][axis]);
    });
  }

  const Boxes<Real>& boxes_;
  const Real* fractions_[kMaxSpatialRank];
  bool is_volume_;
  bool is_flipped_;
  std::int64_t point_ = 0;
  Vec<Real> own_[kOrders][kMaxSpatialRank][Linear::kTaps];
};

// Calls visit(point, its BoxRows, its BoxWeights) for each vector that is not outside, and else
// skip(point).
template <class T, int kStep, int kTaps, int kOrders, class Real, class Visit, class Skip>
HWY_INLINE void for_each_box(const BoxJob<Real>& job, int layers, const Visit& visit,
                             const Skip& skip) {
  constexpr std::int64_t kSize = sizeof(T);
  const Taps<Real>& taps = job.taps;
  const BoxRows<Real> all = job.rows;
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(all.start) +
                               (kTaps - 1 + kRowsAhead) * all.row_stride * kSize;
  const std::uintptr_t in_last_layer = ahead + (layers - 1) * all.layer_stride * kSize;
  const std::uintptr_t in_later_layer = in_last_layer + kLayersAhead * all.layer_stride * kSize;
  constexpr int kLanesPerPrefetch = std::clamp<int>(16 / (kStep * kSize), 4, 8);
  BoxWeights<kTaps, kOrders, Real> weights(job, layers);
  for (std::int64_t point = job.first, end = job.end; point < end; point += kLanes<Real>) {
    const Region region = region_of(taps, point);
    if (region == Region::outside) {
      skip(point);
      continue;
    }
    BoxRows<Real> rows = all;
    rows.offsets += point;
    GRIDWARP_UNROLL
    for (int lane = 0; lane < kLanes<Real>; lane += kLanesPerPrefetch) {
      prefetch(ahead + rows.offsets[lane] * kSize);
      if (layers == 1) continue;
      prefetch(in_last_layer + rows.offsets[lane] * kSize);
      prefetch(in_later_layer + rows.offsets[lane] * kSize);
    }
    weights.move_to(point, region);
    visit(point, rows, weights);
  }
}

// Calls visit(row, pixels) for each row of one layer of a vector of boxes, where pixels(visit)
// calls visit(pixel, channel, values) for each element of the row.
template <class T, int kStep, int kTaps, class Real, class Visit>
HWY_INLINE void for_each_row(const BoxRows<Real>& rows, int layer, const Visit& visit) {
  // Short rows go in pairs, which share the loads of their offsets.
  constexpr int kAtOnce = kTaps % 2 == 0 && kTaps * kStep * sizeof(T) <= 16 ? 2 : 1;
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
// kLayers is job.layers, or 0 if that may vary.
template <class T, int kStep, int kTaps, int kLayers, class Real>
HWY_FLATTEN void gather_pixels(const BoxJob<Real>& job) {
  const int layers = kLayers > 0 ? kLayers : job.layers;
  const int channels = job.channels;
  const Rows<Real> values = job.values;
  const auto put = [&](std::int64_t point, const Vec<Real>* sums) GRIDWARP_INLINE {
    // Downward, so that the last channel overwrites the elements beyond it. A test would make the
    // compiler put off their sums, and keep the pixels in memory meanwhile.
    repeat<kStep>([&](auto index) GRIDWARP_INLINE {
      constexpr int kElement = kStep - 1 - index;
      store(sums[kElement], values[kElement == 0 ? 0 : std::min(kElement, channels - 1)] + point);
    });
    if (std::is_same_v<T, Real> && kStep == 1) prefetch_ahead(values[0] + point);
  };
  for_each_box<T, kStep, kTaps, 1>(
      job, layers,
      [&](std::int64_t point, const BoxRows<Real>& rows, const auto& weights) GRIDWARP_INLINE {
        Vec<Real> of_box[kStep];
        set_to_zero(of_box);
        for (int layer = 0; layer < layers; ++layer) {
          Vec<Real> of_layer[kStep];
          set_to_zero(of_layer);
          for_each_row<T, kStep, kTaps>(
              rows, layer, [&](int row, const auto& pixels) GRIDWARP_INLINE {
                Vec<Real> of_row[kStep];
                pixels([&](auto pixel, auto channel, Vec<Real> read) GRIDWARP_INLINE {
                  const auto weight = weights(0, 0, pixel);
                  of_row[channel] =
                      pixel == 0 ? weight * read : hn::MulAdd(weight, read, of_row[channel]);
                });
                add_weighted(weights(0, 1, row), of_row, of_layer);
              });
          if (kLayers == 1) return put(point, of_layer);
          add_weighted(weights(0, 2, layer), of_layer, of_box);
        }
        put(point, of_box);
      },
      [&](std::int64_t point) GRIDWARP_INLINE {
        Vec<Real> zeros[kStep];
        set_to_zero(zeros);
        put(point, zeros);
      });
}

// Adds the derivatives, by the fractions, of the sum of values * samples.
template <class T, int kStep, int kTaps, int kLayers, class Real>
HWY_FLATTEN void differentiate_pixels(const BoxJob<Real>& job) {
  const int layers = kLayers > 0 ? kLayers : job.layers;
  const int channels = job.channels;
  const Rows<Real> values = job.values;
  Real* slopes[kMaxSpatialRank];
  for (int axis = 0; axis < kMaxSpatialRank; ++axis)
    slopes[axis] = job.slopes[job.layout.swapped(axis)];
  const auto visit = [&](std::int64_t point, const BoxRows<Real>& rows,
                         const auto& weights) GRIDWARP_INLINE {
    const auto add = [&](const Vec<Real>* sums) GRIDWARP_INLINE {
      // A single channel's value is a factor of the whole.
      const auto factor = kStep == 1 ? load(values[0] + point) : Simd<Real>::splat(1);
      repeat<kLayers == 1 ? 2 : 3>([&](auto axis) GRIDWARP_INLINE {
        store(hn::MulAdd(factor, sums[axis], load(slopes[axis] + point)), slopes[axis] + point);
      });
      if (kStep == 1) prefetch_ahead(values[0] + point);
    };
    // Each has the slopes along the axes so far, and the first two have the value after those.
    Vec<Real> of_box[3];
    set_to_zero(of_box);
    for (int layer = 0; layer < layers; ++layer) {
      Vec<Real> of_layer[3];
      set_to_zero(of_layer);
      for_each_row<T, kStep, kTaps>(rows, layer, [&](int row, const auto& pixels) GRIDWARP_INLINE {
        Vec<Real> of_row[2];
        set_to_zero(of_row);
        auto dot = Simd<Real>::splat(0);
        pixels([&](auto pixel, auto channel, Vec<Real> read) GRIDWARP_INLINE {
          if (channel == 0) dot = kStep == 1 ? read : load(values[0] + point) * read;
          if (channel > 0 && channel < channels)
            dot = hn::MulAdd(load(values[channel] + point), read, dot);
          if (channel < kStep - 1) return;
          of_row[0] = hn::MulAdd(weights(1, 0, pixel), dot, of_row[0]);
          of_row[1] = hn::MulAdd(weights(0, 0, pixel), dot, of_row[1]);
        });
        of_layer[0] = hn::MulAdd(weights(0, 1, row), of_row[0], of_layer[0]);
        of_layer[1] = hn::MulAdd(weights(1, 1, row), of_row[1], of_layer[1]);
        of_layer[2] = hn::MulAdd(weights(0, 1, row), of_row[1], of_layer[2]);
      });
      if (kLayers == 1) return add(of_layer);
      of_box[0] = hn::MulAdd(weights(0, 2, layer), of_layer[0], of_box[0]);
      of_box[1] = hn::MulAdd(weights(0, 2, layer), of_layer[1], of_box[1]);
      of_box[2] = hn::MulAdd(weights(1, 2, layer), of_layer[2], of_box[2]);
    }
    add(of_box);
  };
  for_each_box<T, kStep, kTaps, 2>(job, layers, visit, [](std::int64_t /*point*/) {});
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
