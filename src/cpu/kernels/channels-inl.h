// The movers that have a channel in each lane, and so take their values by point. They take any
// rank, filter, boundary and order of derivative.
#pragma once

#include "cpu/kernels/corners-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Adjacent channels that are moved at one time, as kVectors vectors. They share the loads of a
// corner's weight and offset.
template <class T, int kCount>
struct Strip {
  static constexpr int kChannels = kCount;
  static constexpr int kWidth = std::min(kChannels, kLanes<T>);
  static constexpr int kVectors = kChannels / kWidth;
  using Tag = hn::CappedTag<T, kWidth>;
  using Vector = hn::Vec<Tag>;

  // With this many at a time, 8 sums fill half of the registers, and none waits for another.
  template <class Real>
  static constexpr int kPoints = std::min(8 / kVectors, kLanes<Real>);
};

// Gathering takes longer ones, since it holds nothing but its sums in registers.
template <class T>
constexpr int kLongStripChannels = 4 * kLanes<T>;

// Covers the channels with the longest strips that fit, and calls visit(strip, its first channel).
template <class T, int kChannels = kLongStripChannels<T>, class Visit>
HWY_INLINE void for_each_strip(int channels, const Visit& visit, int first = 0) {
  for (; first + kChannels <= channels; first += kChannels) visit(Strip<T, kChannels>(), first);
  if constexpr (kChannels > 1) {
    if (first < channels) for_each_strip<T, kChannels / 2>(channels, visit, first);
  }
}

// Calls visit(corner, pixel) for each corner, where pixel(i) is the address for lane first + i. A
// corner outside has its address in `spare`.
template <int kPoints, class Real, class T, class Visit>
HWY_INLINE void for_each_corner(const Corners<Real>& corners, int first, T* image, T* spare,
                                const Visit& visit) {
  const int count = corners.count;
  if (corners.all_inside) {
    std::int64_t offsets[kPoints];
    repeat<kPoints>([&](auto i) GRIDWARP_INLINE { offsets[i] = corners.offset[0][first + i]; });
    for (int corner = 0; corner < count; ++corner) {
      T* const stepped = opaque(image + corners.step[corner]);
      visit(corner, [&](int i) GRIDWARP_INLINE { return stepped + offsets[i]; });
    }
    return;
  }
  // Indexed rather than chosen by a branch, which scattered points would mispredict.
  T* const starts[] = {spare, image};
  for (int corner = 0; corner < count; ++corner) {
    visit(corner, [&](int i) GRIDWARP_INLINE {
      return starts[corners.inside[corner][first + i]] + corners.offset[corner][first + i];
    });
  }
}

// Reads the strips of one vector of points, whose first has row 0 of `values`.
template <class Real>
class StripReader {
 public:
  StripReader(const Corners<Real>& corners, const Planes<Real>& planes)
      : corners_(corners),
        image_(reinterpret_cast<const Real*>(planes.slice.data())),
        fill_(planes.fill),
        ahead_(reinterpret_cast<std::uintptr_t>(image_) +
               (corners.step[corners.count - 1] + kRowsAhead * planes.layout.window.stride[1]) *
                   sizeof(Real)) {}

  template <class Strip>
  HWY_NOINLINE HWY_FLATTEN void gather(Strip /*strip*/, int channel, Rows<Real> values) const {
    constexpr int kPoints = Strip::template kPoints<Real>;
    constexpr int kVectors = Strip::kVectors;
    const typename Strip::Tag tag;
    for (int first = 0; first < kLanes<Real>; first += kPoints) {
      typename Strip::Vector sums[kPoints * kVectors];
      set_to_zero(sums);
      read<Strip, kPoints>(channel, first, [&](int corner, const auto& pixel) GRIDWARP_INLINE {
        repeat<kPoints>([&](auto i) GRIDWARP_INLINE {
          const auto weight = hn::Set(tag, corners_.weight[corner][first + i]);
          const Real* const from = pixel(i);
          repeat<kVectors>([&](auto k) GRIDWARP_INLINE {
            auto& sum = sums[i * kVectors + k];
            sum = hn::MulAdd(weight, hn::LoadU(tag, from + k * Strip::kWidth), sum);
          });
        });
      });
      repeat<kPoints * kVectors>([&](auto index) GRIDWARP_INLINE {
        Real* const to = values[first + index / kVectors] + channel;
        hn::StoreU(sums[index], tag, to + index % kVectors * Strip::kWidth);
      });
    }
  }

  // dots[corner][point] += the sum over the strip of value * pixel
  template <class Strip>
  HWY_NOINLINE HWY_FLATTEN void dot(Strip /*strip*/, int channel, Rows<Real> values,
                                    Real* dots) const {
    constexpr int kPoints = Strip::kWidth;  // their sums then fill one vector
    const typename Strip::Tag tag;
    for (int first = 0; first < kLanes<Real>; first += kPoints) {
      read<Strip, kPoints>(channel, first, [&](int corner, const auto& pixel) GRIDWARP_INLINE {
        typename Strip::Vector products[kPoints];
        const Real* row = values[first] + channel;
        repeat<kPoints>([&](auto i) GRIDWARP_INLINE {
          const Real* const from = pixel(i);
          repeat<Strip::kVectors>([&](auto k) GRIDWARP_INLINE {
            const auto value = hn::LoadU(tag, row + k * Strip::kWidth);
            const auto read = hn::LoadU(tag, from + k * Strip::kWidth);
            products[i] = k == 0 ? value * read : hn::MulAdd(value, read, products[i]);
          });
          row = opaque(row + values.stride);
        });
        Real* const sums = dots + corner * kLanes<Real> + first;
        hn::StoreU(hn::LoadU(tag, sums) + sum_each(tag, products), tag, sums);
      });
    }
  }

 private:
  template <class Strip, int kPoints, class Visit>
  HWY_INLINE void read(int channel, int first, const Visit& visit) const {
    repeat<kPoints>([&](auto i) GRIDWARP_INLINE {
      prefetch_lines(ahead_ + (corners_.offset[0][first + i] + channel) * sizeof(Real),
                     Strip::kChannels * sizeof(Real));
    });
    for_each_corner<kPoints>(corners_, first, image_ + channel, fill_ + channel, visit);
  }

  const Corners<Real>& corners_;
  const Real* image_;
  const Real* fill_;
  std::uintptr_t ahead_;
};

template <class Real>
void gather_channels(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values) {
  const int channels = planes.slice.channels;
  Corners<Real> corners;
  const CornerWalk<Real> walk(block, planes.layout.window, corners);
  const StripReader<Real> reader(corners, planes);
  walk.for_each_vector([&](int point) GRIDWARP_INLINE {
    // Hardware prefetches a pixel best if it is read in one go.
    constexpr int kLongest = std::min(2 * kLongStripChannels<Real>, kSlabChannels);
    for_each_strip<Real, kLongest>(channels, [&](auto strip, int channel) GRIDWARP_INLINE {
      reader.gather(strip, channel, values.from_row(point));
    });
  });
  if (block.taps.edges.count + block.taps.outsides.count == 0) return;
  // Exact, where a weighted sum of the fill value would not be.
  PointList uncovered;
  list_by_cover<false>(block.taps, uncovered);
  for (const int point : uncovered) {
    block.directions.empty() ? std::copy_n(planes.fill, channels, values[point])
                             : std::fill_n(values[point], channels, 0);
  }
}

template <class Real>
void slope_of_channels(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values,
                       Rows<Real> slopes) {
  Corners<Real> corners;
  const CornerWalk<Real> walk(block, planes.layout.window, corners);
  const StripReader<Real> reader(corners, planes);
  set_slopes(block, slopes, [&](int point, Vec<Real>* own) GRIDWARP_INLINE {
    walk.differentiate(point, own, [&](Vec<Real>* dots) GRIDWARP_INLINE {
      for_each_strip<Real>(planes.slice.channels, [&](auto strip, int channel) GRIDWARP_INLINE {
        reader.dot(strip, channel, values.from_row(point), reinterpret_cast<Real*>(dots));
      });
    });
  });
}

// For one vector of points, whose first has row 0 of `values`.
template <class Strip, class Real, class Sum>
HWY_NOINLINE HWY_FLATTEN void scatter_strip(const Corners<Real>& corners, Rows<Real> values,
                                            Sum* sums, Sum* spare) {
  constexpr int kPoints = Strip::template kPoints<Real>;
  constexpr int kVectors = Strip::kVectors;
  const typename Strip::Tag tag;
  for (int first = 0; first < kLanes<Real>; first += kPoints) {
    typename Strip::Vector addends[kPoints * kVectors];
    repeat<kPoints * kVectors>([&](auto index) GRIDWARP_INLINE {
      addends[index] =
          load_widened(tag, values[first + index / kVectors] + index % kVectors * Strip::kWidth);
    });
    // Corner by corner, since neighbouring points then add to different pixels, and no load waits
    // for the store before it.
    for_each_corner<kPoints>(
        corners, first, sums, spare, [&](int corner, const auto& pixel) GRIDWARP_INLINE {
          repeat<kPoints>([&](auto i) GRIDWARP_INLINE {
            const auto weight = hn::Set(tag, corners.weight[corner][first + i]);
            Sum* const start = pixel(i);
            repeat<kVectors>([&](auto k) GRIDWARP_INLINE {
              Sum* const to = start + k * Strip::kWidth;
              hn::StoreU(hn::MulAdd(weight, addends[i * kVectors + k], hn::LoadU(tag, to)), tag,
                         to);
            });
          });
        });
  }
}

// Lanes beyond the block's last point add their values of 0.
template <class Real, class Sum>
void scatter_channels(const Block<Real>& block, const TileView<Sum>& tile, Rows<Real> values) {
  // It takes what falls outside the tile. Each lane has its own part, so that none waits.
  alignas(kCacheLine) Sum spare[kLanes<Real> * kLongStripChannels<Sum>] = {};
  Window window = tile.window;
  window.spare_step = kLongStripChannels<Sum>;
  Corners<Real> corners;
  CornerWalk<Real>(block, window, corners).for_each_vector([&](int point) GRIDWARP_INLINE {
    const auto add = [&]<class Strip>(Strip, int channel) GRIDWARP_INLINE {
      scatter_strip<Strip>(corners, values.from_row(point).from_column(channel),
                           tile.sums + channel * tile.channel_stride, spare);
    };
    tile.channel_stride == 1 ? for_each_strip<Sum>(tile.channels, add)
                             : for_each_strip<Sum, 1>(tile.channels, add);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
