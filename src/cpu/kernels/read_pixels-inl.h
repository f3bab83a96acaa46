// Gather from one interleaved picture straight into another, with no rows in between.
//
// Both kernels load a little more than a pixel. They do so only where that stays inside the image.
#pragma once

#include "cpu/kernels/read_points-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
inline constexpr decltype(Kernels::gather_pixels) kGatherPixels = nullptr;
#else

// Whether `count` elements can be read at every corner of an interior vector.
class SafeReads {
 public:
  HWY_INLINE SafeReads(const Taps<float>& taps, const Picture& picture, int count)
      : taps_(taps),
        end_(Simd<float>::splat_offset(picture.last_offset + 2 - count -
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
template <class T>
HWY_NOINLINE void gather_with_care(const Taps<float>& taps, const Picture& picture, int point,
                                   T* to) {
  const int channels = picture.channels;
  const Reach reach = taps.reach[point];
  const int corners = taps.corners;
  for (int channel = 0; channel < channels; ++channel) {
    using L = Simd<float>;
    const T* const plane = reinterpret_cast<const T*>(picture.pixels) + channel;
    const auto fill = L::splat(picture.fill[channel]);
    auto sum = L::splat(0);
    float values[kLanes<float>];
    for (int corner = 0; corner < corners && reach != Reach::outside; ++corner) {
      const int slot = point * corners + corner * kLanes<float>;
      const T* const from = plane + (reach == Reach::interior ? taps.step[corner] : 0);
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
      to[(point + lane) * channels + channel] = narrow<T>(values[lane]);
    }
  }
}

// The channels of a pixel are the lanes of one small vector.
template <int kChannels, int kCorners>
HWY_INLINE void gather_floats(const Taps<float>& taps, const Picture& picture, int point,
                              float* to) {
  const hn::CappedTag<float, 4> tag;
  const float* corners[kCorners];
  GRIDWARP_UNROLL
  for (int corner = 0; corner < kCorners; ++corner)
    corners[corner] = reinterpret_cast<const float*>(picture.pixels) + taps.step[corner];
  const float* const weights = taps.weight + point * kCorners;
#pragma GCC unroll 4
  for (int lane = 0; lane < kLanes<float>; ++lane) {
    const std::int64_t offset = taps.offset[point * kCorners + lane];
    auto sum = hn::Zero(tag);
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      sum = hn::MulAdd(hn::Set(tag, weights[corner * kLanes<float> + lane]),
                       hn::LoadU(tag, corners[corner] + offset), sum);
    }
    hn::StoreU(sum, tag, to + lane * kChannels);
  }
}

// Linear in 2D. A point has a lane, and its two pixels of a row are within one 64-bit word.
template <int kChannels>
HWY_INLINE void gather_bytes(const Taps<float>& taps, const Picture& picture, int point,
                             std::uint8_t* to) {
  const Full<std::uint32_t> words;
  const hn::Repartition<std::uint8_t, Full<float>> bytes;
  const std::byte* const rows[] = {picture.pixels, picture.pixels + taps.step[2]};
  HWY_ALIGN std::uint32_t fetched[4 * kLanes<float>];
  fetch_rows<1, 8, 8, 2, float>(rows, taps.offset + point * 4,
                                reinterpret_cast<std::byte*>(fetched));
  Vec<float> sums[kChannels];
  GRIDWARP_UNROLL
  for (int corner = 0; corner < 4; corner += 2) {
    Vec<std::uint32_t> halves[2];
    load_interleaved(fetched + corner * kLanes<float>, halves);
    GRIDWARP_UNROLL
    for (int byte = 0; byte < 2 * kChannels; ++byte) {
      const auto value =
          hn::And(hn::ShiftRightSame(halves[byte / 4], 8 * (byte % 4)), hn::Set(words, 0xFF));
      const auto pixel = hn::ConvertTo(Full<float>(), hn::BitCast(Full<std::int32_t>(), value));
      const auto weight =
          load(taps.weight + point * 4 + (corner + byte / kChannels) * kLanes<float>);
      Vec<float>& sum = sums[byte % kChannels];
      sum = corner == 0 && byte < kChannels ? weight * pixel : hn::MulAdd(weight, pixel, sum);
    }
  }
  auto packed = hn::Zero(words);
  GRIDWARP_UNROLL
  for (int channel = 0; channel < kChannels; ++channel) {
    packed = hn::Or(
        packed, hn::ShiftLeftSame(hn::BitCast(words, hn::NearestInt(sums[channel])), 8 * channel));
  }
  if constexpr (kChannels < 4) {
    // Closes the gaps within each 16 bytes, and then those between them.
    constexpr auto kOrder = [] {
      std::pair<std::array<std::uint8_t, 4 * kLanes<float>>,
                std::array<std::int32_t, kLanes<float>>>
          order{};
      for (int at = 0; at < 4 * kLanes<float>; ++at)
        order.first[at] = (at % 16 / kChannels * 4 + at % 16 % kChannels) % 16;
      for (int at = 0; at < kLanes<float>; ++at)
        order.second[at] = (at / kChannels * 4 + at % kChannels) % kLanes<float>;
      return order;
    }();
    static constexpr auto kTables = kOrder;
    packed = hn::BitCast(words, hn::TableLookupBytes(hn::BitCast(bytes, packed),
                                                     hn::LoadU(bytes, kTables.first.data())));
    packed = hn::TableLookupLanes(packed, hn::SetTableIndices(words, kTables.second.data()));
  }
  hn::StoreU(hn::BitCast(bytes, packed), bytes, to);
}

// `quick` takes one vector of points, and may write up to 4 elements for each.
template <class T, int kChannels, class Quick>
HWY_INLINE void gather_picture(const Taps<float>& taps, const Picture& picture, int reads,
                               const Quick& quick) {
  constexpr int kElements = kLanes<float> * kChannels;
  T* const output = reinterpret_cast<T*>(picture.output);
  const SafeReads safe(taps, picture, reads);
  const std::uintptr_t ahead = rows_ahead(taps, picture.pixels, sizeof(T));
  T fill[kChannels];
  for (int channel = 0; channel < kChannels; ++channel)
    fill[channel] = narrow<T>(picture.fill[channel]);
  for (int point = 0, points = taps.points; point < points; point += kLanes<float>) {
    for (int axis = 0; axis < 2; ++axis)
      prefetch(taps.next_coordinates[axis] + point * sizeof(float));
    const int count = std::min(kLanes<float>, points - point);
    T* const to = output + point * kChannels;
    if (HWY_LIKELY(safe.at(point))) {
      for (int lane = 0; lane < kLanes<float>; lane += sizeof(T) == 1 ? 8 : 4) {
        prefetch(ahead + std::int64_t{taps.offset[point * taps.corners + lane]} * sizeof(T));
        prefetch(reinterpret_cast<std::uintptr_t>(to) + (kBlockPoints + lane) * sizeof(fill));
      }
      // The last stores of a block would reach into another thread's part.
      const bool is_near_end = (points - point) * kChannels < 4 * kLanes<float>;
      T spare[4 * kLanes<float>];
      quick(point, is_near_end ? spare : to);
      if (is_near_end)
        count == kLanes<float> ? std::memcpy(to, spare, kElements * sizeof(T))
                               : std::memcpy(to, spare, count * kChannels * sizeof(T));
    } else if (taps.reach[point] == Reach::outside) {
      for (int lane = 0; lane < count; ++lane)
        std::memcpy(to + lane * kChannels, fill, sizeof(fill));
    } else {
      gather_with_care(taps, picture, point, output);
    }
  }
}

template <int kChannels>
void gather_pixels_of(const Taps<float>& taps, const Picture& picture) {
  if (picture.dtype == DType::uint8) {
    // The word at a row's first corner covers its second.
    gather_picture<std::uint8_t, kChannels>(taps, picture, 8 - kChannels,
                                            [&](int point, std::uint8_t* to) GRIDWARP_INLINE {
                                              gather_bytes<kChannels>(taps, picture, point, to);
                                            });
  } else if constexpr (kChannels > 1) {
    gather_picture<float, kChannels>(taps, picture, 4, [&](int point, float* to) GRIDWARP_INLINE {
      if (taps.corners == 4) return gather_floats<kChannels, 4>(taps, picture, point, to);
      if (taps.corners == 8) return gather_floats<kChannels, 8>(taps, picture, point, to);
      gather_floats<kChannels, 16>(taps, picture, point, to);
    });
  }
}

inline void gather_pixels(const Taps<float>& taps, const Picture& picture) {
  if (picture.channels == 3) return gather_pixels_of<3>(taps, picture);
  if (picture.channels == 4) return gather_pixels_of<4>(taps, picture);
  if (picture.channels == 2) return gather_pixels_of<2>(taps, picture);
  gather_pixels_of<1>(taps, picture);
}

inline constexpr auto kGatherPixels = gather_pixels;
#endif

}  // namespace gridwarp::cpu::HWY_NAMESPACE
