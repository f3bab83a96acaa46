// The general reader, which takes any type, strides, boundary and order of derivative. It has a
// point in each lane.
#pragma once

#include "cpu/kernels/adjacent-inl.h"
#include "cpu/kernels/corners-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
class CornerReader {
 public:
  CornerReader(const Block<Real>& block, const Planes<Real>& planes)
      : block_(block), planes_(planes), walk_(block, planes.layout.window, corners_) {}

  // For one vector that is not outside, which starts at values[channel][0].
  HWY_NOINLINE void gather(int point, Rows<Real> values) {
    walk_.find_corners(point);
    const bool is_edge = region_of(block_.taps, point) == Region::edge;
    for (int channel = 0; channel < planes_.slice.channels; ++channel) {
      Vec<Real> pixels[kMaxCorners];
      fetch(channel, pixels);
      auto sum = L::splat(0);
      for (int corner = 0; corner < corners_.count; ++corner)
        sum = hn::MulAdd(load(corners_.weight[corner]), pixels[corner], sum);
      if (is_edge)
        sum = L::select(L::is_set(load(block_.taps.covered + point)), sum, uncovered(channel));
      store(sum, values[channel]);
    }
  }

  // The same for the derivatives, by the fractions, of the sum of values * samples.
  HWY_NOINLINE void differentiate(int point, Rows<Real> values, Vec<Real>* slopes) {
    walk_.differentiate(point, slopes, [&](Vec<Real>* dots) GRIDWARP_INLINE {
      for (int channel = 0; channel < planes_.slice.channels; ++channel) {
        Vec<Real> pixels[kMaxCorners];
        fetch(channel, pixels);
        const auto value = load(values[channel]);
        for (int corner = 0; corner < corners_.count; ++corner)
          dots[corner] = hn::MulAdd(value, pixels[corner], dots[corner]);
      }
    });
  }

  // Exact, where a weighted sum of the fill value would not be.
  [[nodiscard]] HWY_INLINE Vec<Real> uncovered(int channel) const {
    return L::splat(block_.directions.empty() ? planes_.fill[channel] : 0);
  }

 private:
  using L = Simd<Real>;

  HWY_NOINLINE void fetch(int channel, Vec<Real>* pixels) const {
    const PointArray& array = planes_.slice.array;
    visit_number<Real>(array.dtype, [&]<class T>(T) {
      const T* const plane =
          reinterpret_cast<const T*>(planes_.slice.data()) + channel * array.channel_stride;
      for (int corner = 0; corner < corners_.count; ++corner) {
        const T* const start = plane + corners_.step_of(corner);
        const Offset<Real>* const offsets = corners_.offsets_of(corner);
        if constexpr (std::is_same_v<T, Real>) {
          pixels[corner] = load_singly(
              Full<Real>(), [&](int lane) GRIDWARP_INLINE { return start + offsets[lane]; });
        } else {
          Real values[kLanes<Real>];
          for (int lane = 0; lane < kLanes<Real>; ++lane)
            values[lane] = widen<Real>(start[offsets[lane]]);
          pixels[corner] = load(values);
        }
      }
    });
    for (int corner = 0; corner < corners_.count && !corners_.all_inside; ++corner) {
      pixels[corner] = L::select(L::is_equal(load(corners_.inside[corner]), L::splat_offset(0)),
                                 L::splat(planes_.fill[channel]), pixels[corner]);
    }
  }

  Corners<Real> corners_;
  const Block<Real>& block_;
  const Planes<Real>& planes_;
  CornerWalk<Real> walk_;
};

template <class Real>
void gather_corners(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values) {
  CornerReader<Real> reader(block, planes);
  for (int point = 0; point < block.taps.points; point += kLanes<Real>) {
    if (region_of(block.taps, point) != Region::outside) {
      reader.gather(point, values.from_column(point));
      continue;
    }
    for (int channel = 0; channel < planes.slice.channels; ++channel)
      store(reader.uncovered(channel), values[channel] + point);
  }
}

template <class Real>
void slope_of_corners(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values,
                      Rows<Real> slopes) {
  CornerReader<Real> reader(block, planes);
  set_slopes(block, slopes, [&](int point, Vec<Real>* own) GRIDWARP_INLINE {
    reader.differentiate(point, values.from_column(point), own);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
