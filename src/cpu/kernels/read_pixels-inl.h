// Gather from one interleaved float32 picture straight into another, with no rows in between.
//
// It loads a little more than a pixel, but only where that stays inside the image.
#pragma once

#include "cpu/kernels/adjacent-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
inline constexpr decltype(Kernels::gather_pixels) kGatherPixels = nullptr;
#else

constexpr int kPixelLanes = 4;

// Whether kPixelLanes elements can be read at every corner of an interior vector.
class SafeReads {
 public:
  HWY_INLINE SafeReads(const Taps<float>& taps, const Picture& picture)
      : taps_(taps),
        end_(Simd<float>::splat_offset(picture.last_offset + 2 - kPixelLanes -
                                       *std::max_element(taps.step, taps.step + taps.corners))) {}

  [[nodiscard]] HWY_INLINE bool at(int point) const {
    return taps_.reach[point] == Reach::interior &&
           hn::AllTrue(Full<std::int32_t>(), load(taps_.offset + point * taps_.corners) < end_);
  }

 private:
  const Taps<float>& taps_;
  Vec<std::int32_t> end_;
};

// One vector of points, pixel by pixel.
static HWY_NOINLINE void gather_with_care(const Taps<float>& taps, const Picture& picture,
                                          int point, float* to) {
  const int channels = picture.channels;
  const Reach reach = taps.reach[point];
  const int corners = taps.corners;
  for (int channel = 0; channel < channels; ++channel) {
    using L = Simd<float>;
    const float* const plane = reinterpret_cast<const float*>(picture.pixels) + channel;
    const auto fill = L::splat(picture.fill[channel]);
    auto sum = L::splat(0);
    float values[kLanes<float>];
    for (int corner = 0; corner < corners && reach != Reach::outside; ++corner) {
      const int slot = point * corners + corner * kLanes<float>;
      const float* const from = plane + (reach == Reach::interior ? taps.step[corner] : 0);
      const std::int32_t* const offsets =
          taps.offset + (reach == Reach::interior ? point * corners : slot);
      for (int lane = 0; lane < kLanes<float>; ++lane) values[lane] = from[offsets[lane]];
      const auto pixels = reach == Reach::interior
                              ? load(values)
                              : L::select(L::is_set(load(taps.inside + slot)), load(values), fill);
      sum = hn::MulAdd(load(taps.weight + slot), pixels, sum);
    }
    store(reach == Reach::interior ? sum
                                   : L::select(L::is_set(load(taps.covered + point)), sum, fill),
          values);
    for (int lane = 0; lane < std::min(kLanes<float>, taps.points - point); ++lane) {
      to[(point + lane) * channels + channel] = values[lane];
    }
  }
}

// Block b of pixels[k] is pixel 4 * b + k. They go in order, as each may run over into the next.
template <int kChannels, class Tag>
HWY_INLINE void store_pixels(Tag tag, const hn::Vec<Tag> (&pixels)[kPixelLanes], float* to) {
  if constexpr (hn::MaxLanes(Tag()) == kPixelLanes) {
    GRIDWARP_UNROLL
    for (int index = 0; index < kPixelLanes; ++index)
      hn::StoreU(pixels[index], tag, to + index * kChannels);
  } else {
    const hn::Half<Tag> half;
    hn::Vec<hn::Half<Tag>> halves[2][kPixelLanes];
    GRIDWARP_UNROLL
    for (int index = 0; index < kPixelLanes; ++index) {
      halves[0][index] = LowerHalf(half, pixels[index]);
      halves[1][index] = UpperHalf(half, pixels[index]);
    }
    store_pixels<kChannels>(half, halves[0], to);
    store_pixels<kChannels>(half, halves[1], to + hn::MaxLanes(half) * kChannels);
  }
}

// The channels of a pixel are the lanes of one block, so a weight spreads over them with no load.
template <int kChannels, int kCorners>
HWY_INLINE void gather_floats(const Taps<float>& taps, const float* const (&corners)[kCorners],
                              int point, float* to) {
  std::int64_t offsets[kLanes<float>];
  GRIDWARP_UNROLL
  for (int lane = 0; lane < kLanes<float>; ++lane)
    offsets[lane] = taps.offset[point * kCorners + lane];
  Vec<float> sums[kPixelLanes];
  GRIDWARP_UNROLL
  for (int corner = 0; corner < kCorners; ++corner) {
    const auto weights = load(taps.weight + point * kCorners + corner * kLanes<float>);
    const Vec<float> spread[] = {hn::Broadcast<0>(weights), hn::Broadcast<1>(weights),
                                 hn::Broadcast<2>(weights), hn::Broadcast<3>(weights)};
    const float* const start = opaque(corners[corner]);
    GRIDWARP_UNROLL
    for (int index = 0; index < kPixelLanes; ++index) {
      const auto pixels = load_blocks(Full<float>(), [&](int block) GRIDWARP_INLINE {
        return start + offsets[block * kPixelLanes + index];
      });
      sums[index] =
          hn::MulAdd(spread[index], pixels, corner == 0 ? hn::Zero(Full<float>()) : sums[index]);
    }
  }
  store_pixels<kChannels>(Full<float>(), sums, to);
}

template <int kChannels, int kCorners>
void gather_picture(const Taps<float>& taps, const Picture& picture) {
  constexpr int kPixelBytes = kChannels * sizeof(float);
  auto* const output = reinterpret_cast<float*>(picture.output);
  const SafeReads safe(taps, picture);
  const float* corners[kCorners];
  for (int corner = 0; corner < kCorners; ++corner)
    corners[corner] = reinterpret_cast<const float*>(picture.pixels) + taps.step[corner];
  const std::uintptr_t ahead = rows_ahead(taps, picture.pixels, sizeof(float));
  for (int point = 0, points = taps.points; point < points; point += kLanes<float>) {
    for (int axis = 0; axis < 2; ++axis)
      prefetch(taps.next_coordinates[axis] + point * sizeof(float));
    const int count = std::min(kLanes<float>, points - point);
    float* const to = output + point * kChannels;
    if (HWY_LIKELY(safe.at(point))) {
      for (int lane = 0; lane < kLanes<float>; lane += 4) {
        prefetch(ahead + taps.offset[point * kCorners + lane] * sizeof(float));
        prefetch(reinterpret_cast<std::uintptr_t>(to + lane * kChannels) +
                 kBlockPoints * kPixelBytes);
      }
      // The last store of a block would reach into another thread's part.
      const bool is_last = point + kLanes<float> >= points;
      float spare[kPixelLanes * kLanes<float>];
      gather_floats<kChannels, kCorners>(taps, corners, point, is_last ? spare : to);
      if (is_last) std::copy_n(spare, count * kChannels, to);
    } else if (taps.reach[point] == Reach::outside) {
      for (int lane = 0; lane < count; ++lane)
        std::memcpy(to + lane * kChannels, picture.fill, kPixelBytes);
    } else {
      gather_with_care(taps, picture, point, output);
    }
  }
}

template <int kChannels>
void gather_pixels_of(const Taps<float>& taps, const Picture& picture) {
  if (taps.corners == 4) return gather_picture<kChannels, 4>(taps, picture);
  if (taps.corners == 8) return gather_picture<kChannels, 8>(taps, picture);
  gather_picture<kChannels, 16>(taps, picture);
}

inline void gather_pixels(const Taps<float>& taps, const Picture& picture) {
  if (picture.channels == 3) return gather_pixels_of<3>(taps, picture);
  if (picture.channels == 4) return gather_pixels_of<4>(taps, picture);
  gather_pixels_of<2>(taps, picture);
}

inline constexpr auto kGatherPixels = gather_pixels;
#endif

}  // namespace gridwarp::cpu::HWY_NAMESPACE
