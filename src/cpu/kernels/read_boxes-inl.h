// Gather and slope for one plane at a time, straight from memory to results.
#pragma once

#include "cpu/kernels/adjacent-inl.h"
#include "cpu/kernels/box-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Calls visit(channel, load_row) for each channel of a source, for one vector of boxes.
template <class Real, int kRank, int kTaps>
class PlaneRows {
 public:
  HWY_INLINE PlaneRows(const Cells<Real>& cells, const Slice& slice)
      : first_plane_(reinterpret_cast<const Real*>(slice.data())),
        channel_stride_(slice.array.channel_stride),
        channels_(slice.channels),
        stride_(cells.window.stride),
        is_adjacent_(has_adjacent_rows(cells.window, kRank)),
        ahead_(rows_ahead(cells.taps, nullptr, sizeof(Real)) -
               (kTaps - 1) * stride_[2] * sizeof(Real)) {}

  template <class Boxes, class Visit>
  HWY_INLINE void for_each_channel(const Boxes& box, const Visit& visit) const {
    // Strided cubic would double the code, and gain little on the general kernel.
    const bool is_adjacent = kTaps == 4 || is_adjacent_;
    const Real* plane = first_plane_;
    for (int channel = 0;; plane = opaque(plane + channel_stride_)) {
      GRIDWARP_UNROLL
      for (int layer = 0; layer < (kRank == 3 ? 2 : 1); ++layer) {
        const std::uintptr_t ahead = opaque(
            reinterpret_cast<std::uintptr_t>(plane + layer * (kTaps - 1) * stride_[2]) + ahead_);
        GRIDWARP_UNROLL
        for (int lane = 0; lane < kLanes<Real>; lane += kRank == 3 ? 4 : 8)
          prefetch(ahead + box.offset(lane) * sizeof(Real));
      }
      visit(channel, [&](int row, Vec<Real>(&pixels)[1][kTaps]) GRIDWARP_INLINE {
        const Real* const start =
            opaque(plane + (row % kTaps * stride_[1] + row / kTaps * stride_[2]));
        if (HWY_LIKELY(is_adjacent))
          return load_adjacent<Real>([&](int lane)
                                         GRIDWARP_INLINE { return start + box.offset(lane); },
                                     row > 0, pixels[0]);
        GRIDWARP_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) {
          const Real* const first = opaque(start + tap * stride_[0]);
          pixels[0][tap] = load_singly(
              Full<Real>(), [&](int lane) GRIDWARP_INLINE { return first + box.offset(lane); });
        }
      });
      if (++channel == channels_) return;
    }
  }

 private:
  const Real* first_plane_;
  std::int64_t channel_stride_;
  int channels_;
  PerAxis<std::int64_t> stride_;
  bool is_adjacent_;
  std::uintptr_t ahead_;
};

template <class Real, int kRank, int kTaps>
HWY_FLATTEN void gather_planes(const Cells<Real>& cells, const Source<Real>& source,
                               Rows<Real> values) {
  const PlaneRows<Real, kRank, kTaps> planes(cells, source.slice);
  const Real* const fill = source.fill;
  const int points = cells.taps.points;
  for_each_box<kRank, kTaps>(
      cells,
      [&](int point, const auto& box) GRIDWARP_INLINE {
        planes.for_each_channel(box, [&](int channel, const auto& load_row) GRIDWARP_INLINE {
          Vec<Real> value[1];
          box.interpolate(load_row, fill + channel, value);
          store(value[0], values[channel] + point);
          prefetch_next_block(values[channel] + point, points);
        });
      },
      [&](int point) GRIDWARP_INLINE {
        for (int channel = 0; channel < source.slice.channels; ++channel)
          store(Simd<Real>::splat(fill[channel]), values[channel] + point);
      });
}

template <class Real, int kRank, int kTaps>
HWY_FLATTEN void slope_of_planes(const Cells<Real>& cells, const Source<Real>& source,
                                 Rows<Real> values, Rows<Real> gradient) {
  const PlaneRows<Real, kRank, kTaps> planes(cells, source.slice);
  const Real* const fill = source.fill;
  const int points = cells.taps.points;
  for_each_box<kRank, kTaps>(
      cells,
      [&](int point, const auto& box) GRIDWARP_INLINE {
        Vec<Real> sums[kRank];
        GRIDWARP_UNROLL
        for (Vec<Real>& sum : sums) sum = Simd<Real>::splat(0);
        planes.for_each_channel(box, [&](int channel, const auto& load_row) GRIDWARP_INLINE {
          Vec<Real> slopes[kRank + 1];
          box.differentiate(load_row, fill[channel], slopes);
          const auto value = load(values[channel] + point);
          prefetch_next_block(values[channel] + point, points);
          GRIDWARP_UNROLL
          for (int axis = 0; axis < kRank; ++axis)
            sums[axis] = hn::MulAdd(value, slopes[axis], sums[axis]);
        });
        GRIDWARP_UNROLL
        for (int axis = 0; axis < kRank; ++axis) {
          store(load(gradient[axis] + point) + box.by_coordinate(cells.sampling, axis, sums[axis]),
                gradient[axis] + point);
        }
      },
      [](int /*point*/) {});
}

// Calls visit(Constant<rank>(), Constant<taps per axis>()) for the calls that has_boxes() picks.
template <class Visit>
HWY_INLINE void visit_box(const Sampling& sampling, const Visit& visit) {
  visit_stencil(sampling.rank, sampling.taps_per_axis(), [&](auto rank, auto width) {
    if constexpr (rank > 1 && width > 1) visit(rank, width);
  });
}

template <class Real>
void gather_boxes(const Cells<Real>& cells, const Source<Real>& source, Rows<Real> values) {
  visit_box(cells.sampling, [&](auto rank, auto width) {
    gather_planes<Real, rank, width>(cells, source, values);
  });
}

template <class Real>
void slope_of_boxes(const Cells<Real>& cells, const Source<Real>& source, Rows<Real> values,
                    Rows<Real> gradient) {
  visit_box(cells.sampling, [&](auto rank, auto width) {
    slope_of_planes<Real, rank, width>(cells, source, values, gradient);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
