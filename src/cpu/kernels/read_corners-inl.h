// The general reader, which takes any type, strides, boundary and order of derivative. It has a
// channel in each lane where channels are adjacent in memory, and else a point.
#pragma once

#include "cpu/kernels/adjacent-inl.h"
#include "cpu/kernels/corners-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
class CornerReader {
 public:
  CornerReader(const Block<Real>& block, const Planes<Real>& planes)
      : block_(block),
        planes_(planes),
        image_(planes.slice.data()),
        walk_(block, planes.layout.window, corners_),
        ahead_((corners_.step[corners_.count - 1] + kRowsAhead * planes.layout.window.stride[1]) *
               sizeof(Real)) {
    const PointArray& array = planes.slice.array;
    has_adjacent_channels_ = array.dtype == kDTypeOf<Real> && array.channel_stride == 1;
  }

  // For one vector that is not outside, which starts at values[channel][0].
  HWY_NOINLINE void gather(int point, Rows<Real> values) {
    walk_.find_offsets(point);
    walk_.find_weights(point);
    for_each_channel(
        [&](auto width, int channel) { gather_channels<width>(channel, values.from_row(channel)); },
        [&](int channel, const Vec<Real>* pixels) GRIDWARP_INLINE {
          auto sum = L::splat(0);
          for (int corner = 0; corner < corners_.count; ++corner)
            sum = hn::MulAdd(load(corners_.weight[corner]), pixels[corner], sum);
          store(sum, values[channel]);
        });
    if (region_of(block_.taps, point) == Region::interior) return;
    const auto is_covered = L::is_set(load(block_.taps.covered + point));
    for (int channel = 0; channel < planes_.slice.channels; ++channel)
      store(L::select(is_covered, load(values[channel]), uncovered(channel)), values[channel]);
  }

  // The same for the derivatives, by the fractions, of the sum of values * samples.
  HWY_NOINLINE void differentiate(int point, Rows<Real> values, Vec<Real>* slopes) {
    walk_.find_offsets(point);
    Vec<Real> dots[kMaxCorners];
    for (int corner = 0; corner < corners_.count; ++corner) dots[corner] = L::splat(0);
    for_each_channel(
        [&](auto width, int channel) {
          dot_channels<width>(channel, values.from_row(channel), reinterpret_cast<Real*>(dots));
        },
        [&](int channel, const Vec<Real>* pixels) GRIDWARP_INLINE {
          const auto value = load(values[channel]);
          for (int corner = 0; corner < corners_.count; ++corner)
            dots[corner] = hn::MulAdd(value, pixels[corner], dots[corner]);
        });
    walk_.differentiate(point, dots, slopes);
  }

  // Exact, where a weighted sum of the fill value would not be.
  [[nodiscard]] HWY_INLINE Vec<Real> uncovered(int channel) const {
    return L::splat(block_.directions.empty() ? planes_.fill[channel] : 0);
  }

 private:
  using L = Simd<Real>;

  // Calls by_channels(width, first channel) for each vector of adjacent channels, and
  // by_points(channel, a vector of pixels for each corner) for each channel left over.
  template <class ByChannels, class ByPoints>
  HWY_INLINE void for_each_channel(const ByChannels& by_channels, const ByPoints& by_points) {
    const int channels = planes_.slice.channels;
    int channel =
        has_adjacent_channels_ ? for_each_channel_vector<Real>(0, channels, by_channels) : 0;
    for (Vec<Real> pixels[kMaxCorners]; channel < channels; ++channel) {
      fetch(channel, pixels);
      by_points(channel, pixels);
    }
  }

  HWY_NOINLINE void fetch(int channel, Vec<Real>* pixels) const {
    const PointArray& array = planes_.slice.array;
    visit_number<Real>(array.dtype, [&]<class T>(T) {
      const T* const plane = reinterpret_cast<const T*>(image_) + channel * array.channel_stride;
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
      pixels[corner] = L::select(L::is_set(load(corners_.inside[corner])), pixels[corner],
                                 L::splat(planes_.fill[channel]));
    }
  }

  // Calls visit(corner, pixel) for each corner, where pixel(i) loads kWidth channels for lane
  // first + i.
  template <int kWidth, class Visit>
  HWY_INLINE void for_each_corner(int channel, int first, const Visit& visit) const {
    const hn::CappedTag<Real, kWidth> tag;
    const Real* const image = reinterpret_cast<const Real*>(image_) + channel;
    if (corners_.all_inside) {
      std::int64_t offsets[kWidth];
      repeat<kWidth>([&](auto i) GRIDWARP_INLINE { offsets[i] = corners_.offset[0][first + i]; });
      for (int corner = 0; corner < corners_.count; ++corner) {
        const Real* const stepped = opaque(image + corners_.step[corner]);
        visit(corner, [&](int i) GRIDWARP_INLINE { return hn::LoadU(tag, stepped + offsets[i]); });
      }
      return;
    }
    // Indexed rather than chosen by a branch, which scattered points would mispredict.
    const Real* const sources[] = {planes_.fill + channel, image};
    for (int corner = 0; corner < corners_.count; ++corner) {
      visit(corner, [&](int i) GRIDWARP_INLINE {
        const Real* const source = sources[static_cast<int>(corners_.inside[corner][first + i])];
        return hn::LoadU(tag, source + corners_.offset[corner][first + i]);
      });
    }
  }

  template <int kWidth>
  HWY_INLINE void prefetch_pixels(int channel, int first) const {
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(image_) + channel * sizeof(Real);
    if (start % kCacheLine >= kWidth * sizeof(Real)) return;  // other channels ask for this line
    GRIDWARP_UNROLL
    for (int i = 0; i < kWidth; ++i)
      prefetch(start + ahead_ + corners_.offset[0][first + i] * sizeof(Real));
  }

  // These two take as many points at a time as channels, and transpose that square to or from rows.
  template <int kWidth>
  void gather_channels(int channel, Rows<Real> values) const {
    const hn::CappedTag<Real, kWidth> tag;
    using Channels = hn::Vec<decltype(tag)>;
    for (int first = 0; first < kLanes<Real>; first += kWidth) {
      prefetch_pixels<kWidth>(channel, first);
      Channels sums[kWidth];
      set_to_zero(sums);
      for_each_corner<kWidth>(channel, first, [&](int corner, const auto& pixel) GRIDWARP_INLINE {
        const Real* const weights = corners_.weight[corner] + first;
        repeat<kWidth>([&](auto i) GRIDWARP_INLINE {
          sums[i] = hn::MulAdd(hn::Set(tag, weights[i]), pixel(i), sums[i]);
        });
      });
      transpose(tag, sums);
      GRIDWARP_UNROLL
      for (int row = 0; row < kWidth; ++row) {
        hn::StoreU(sums[row], tag, values[row] + first);
        if (first == 0) prefetch_next_block(values[row], kBlockPoints);
      }
    }
  }

  template <int kWidth>
  void dot_channels(int channel, Rows<Real> values, Real* dots) const {
    const hn::CappedTag<Real, kWidth> tag;
    using Channels = hn::Vec<decltype(tag)>;
    for (int first = 0; first < kLanes<Real>; first += kWidth) {
      prefetch_pixels<kWidth>(channel, first);
      Channels by_point[kWidth];
      GRIDWARP_UNROLL
      for (int row = 0; row < kWidth; ++row) {
        by_point[row] = hn::LoadU(tag, values[row] + first);
        if (first == 0) prefetch_next_block(values[row], kBlockPoints);
      }
      transpose(tag, by_point);
      for_each_corner<kWidth>(channel, first, [&](int corner, const auto& pixel) GRIDWARP_INLINE {
        Channels products[kWidth];
        repeat<kWidth>([&](auto i) GRIDWARP_INLINE { products[i] = pixel(i) * by_point[i]; });
        Real* const sums = dots + corner * kLanes<Real> + first;
        hn::StoreU(hn::LoadU(tag, sums) + sum_each(tag, products), tag, sums);
      });
    }
  }

  Corners<Real> corners_;
  const Block<Real>& block_;
  const Planes<Real>& planes_;
  const std::byte* image_;
  CornerWalk<Real> walk_;
  std::uintptr_t ahead_;
  bool has_adjacent_channels_;
};

template <class Real>
void gather_corners(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values) {
  CornerReader<Real> reader(block, planes);
  for (int point = 0; point < block.taps.points; point += kLanes<Real>) {
    if (region_of(block.taps, point) != Region::outside) {
      reader.gather(point, values.from_point(point));
      continue;
    }
    for (int channel = 0; channel < planes.slice.channels; ++channel)
      store(reader.uncovered(channel), values[channel] + point);
  }
}

template <class Real>
void slope_of_corners(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values,
                      Rows<Real> gradient) {
  CornerReader<Real> reader(block, planes);
  RowBuffer<Real, kMaxSpatialRank> buffer;
  const int rank = block.sampling.rank;
  for (int point = 0; point < block.taps.points; point += kLanes<Real>) {
    Vec<Real> slopes[kMaxSpatialRank];
    set_to_zero(slopes);
    if (region_of(block.taps, point) != Region::outside)
      reader.differentiate(point, values.from_point(point), slopes);
    for (int axis = 0; axis < rank; ++axis) store(slopes[axis], buffer.rows()[axis] + point);
  }
  for (int axis = 0; axis < rank; ++axis)
    add_slopes(block, axis, buffer.rows()[axis], gradient[axis]);
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
