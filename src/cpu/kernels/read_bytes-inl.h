// Linear gather from one interleaved uint8 picture straight into another.
#pragma once

#include "cpu/kernels/read_boxes-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
inline constexpr decltype(Kernels::gather_bytes) kGatherBytes = nullptr;
#else

// For each 16 bytes: the first kChannels of each 4, side by side. Then the same for lanes of 4
// bytes.
template <int kChannels>
inline constexpr auto kPackingOrder = [] {
  std::pair<std::array<std::uint8_t, 4 * kLanes<float>>, std::array<std::int32_t, kLanes<float>>>
      order{};
  for (int at = 0; at < 4 * kLanes<float>; ++at)
    order.first[at] = (at % 16 / kChannels * 4 + at % 16 % kChannels) % 16;
  for (int at = 0; at < kLanes<float>; ++at)
    order.second[at] = (at / kChannels * 4 + at % kChannels) % kLanes<float>;
  return order;
}();

// Indices that keep one byte of each lane of 4. One with its top bit set gives 0.
inline constexpr auto kByteOfEachLane = [] {
  std::array<std::array<std::uint32_t, kLanes<float>>, 4> indices{};
  for (int byte = 0; byte < 4; ++byte) {
    for (int lane = 0; lane < kLanes<float>; ++lane)
      indices[byte][lane] = 0x80808000 + lane % 4 * 4 + byte;
  }
  return indices;
}();

// Requires values from 0 to 255. Returns their bytes, pixel after pixel.
template <int kChannels>
HWY_INLINE Vec<std::uint32_t> pack_pixels(const Vec<float> (&values)[kChannels]) {
  const Full<std::uint32_t> words;
  const Full<std::uint8_t> bytes;
  auto packed = hn::Zero(words);
  GRIDWARP_UNROLL
  for (int channel = kChannels - 1; channel >= 0; --channel) {
    // The bias leaves the rounded value in the lowest byte, and the next two at 0.
    const auto biased = hn::BitCast(words, values[channel] + Simd<float>::splat(0x1p23F));
    const auto byte =
        channel == 0 && kChannels == 4 ? hn::And(biased, hn::Set(words, 0xFF)) : biased;
    packed = hn::Or(packed, hn::ShiftLeftSame(byte, 8 * channel));
  }
  if constexpr (kChannels == 4) return packed;
  packed = hn::BitCast(
      words, hn::TableLookupBytes(hn::BitCast(bytes, packed),
                                  hn::LoadU(bytes, kPackingOrder<kChannels>.first.data())));
  return hn::TableLookupLanes(packed,
                              hn::SetTableIndices(words, kPackingOrder<kChannels>.second.data()));
}

// The load of the upper row starts with its two pixels, and that of the lower row ends with them,
// so that neither reaches beyond the image.
template <int kChannels, class Boxes>
HWY_INLINE void load_byte_row(const std::byte* row, bool is_lower, const Boxes& box,
                              Vec<float> (&pixels)[kChannels][2]) {
  const Full<std::uint32_t> words;
  const int lead = is_lower ? 8 - 2 * kChannels : 0;
  Vec<float> halves[2];
  load_adjacent<float>([&](int lane) GRIDWARP_INLINE { return row + (box.offset(lane) - lead); },
                       is_lower, halves);
  GRIDWARP_UNROLL
  for (int index = 0; index < 2 * kChannels; ++index) {
    const int byte = lead + index;
    const auto indices = load(kByteOfEachLane[byte % 4].data());
    const auto value = hn::TableLookupBytesOr0(hn::BitCast(words, halves[byte / 4]), indices);
    pixels[index % kChannels][index / kChannels] =
        hn::ConvertTo(Full<float>(), hn::BitCast(Full<std::int32_t>(), value));
  }
}

template <int kChannels>
HWY_FLATTEN void gather_bytes_of(const Cells<float>& cells, const Picture& picture) {
  using L = Simd<float>;

  const std::byte* const rows[] = {picture.pixels, picture.pixels + cells.window.stride[1]};
  const std::uintptr_t ahead = rows_ahead(cells.taps, picture.pixels, 1);
  const float* const fill = picture.fill;
  std::byte* const output = picture.output;
  const int points = cells.taps.points;
  const auto put = [&](int point, Vec<float>(&values)[kChannels], bool is_edge) GRIDWARP_INLINE {
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kChannels && is_edge; ++channel)
      values[channel] = geometry::clamp<L>(values[channel], 0, 255);
    const auto packed = pack_pixels(values);
    // A whole vector runs over into the next points, which must be this block's and not yet
    // written.
    if (HWY_LIKELY(!is_edge && (points - point) * kChannels >= 4 * kLanes<float>)) {
      hn::StoreU(hn::BitCast(Full<std::uint8_t>(), packed), Full<std::uint8_t>(),
                 reinterpret_cast<std::uint8_t*>(output + point * kChannels));
    } else {
      std::uint32_t words[kLanes<float>];
      store(packed, words);
      if (point + kLanes<float> <= points) {
        std::memcpy(output + point * kChannels, words, std::size_t{kLanes<float>} * kChannels);
      } else {
        std::copy_n(reinterpret_cast<std::byte*>(words), (points - point) * kChannels,
                    output + point * kChannels);
      }
    }
  };
  for_each_box<2, 2>(
      cells,
      [&](int point, const auto& box) GRIDWARP_INLINE {
        prefetch(ahead + box.offset(0));
        prefetch(reinterpret_cast<std::uintptr_t>(output) + (point + kBlockPoints) * kChannels);
        Vec<float> values[kChannels];
        box.interpolate([&](int row, Vec<float>(&pixels)[kChannels][2])
                            GRIDWARP_INLINE { load_byte_row(rows[row], row == 1, box, pixels); },
                        fill, values);
        put(point, values, box.kIsEdge);
      },
      [&](int point) GRIDWARP_INLINE {
        Vec<float> values[kChannels];
        for (int channel = 0; channel < kChannels; ++channel)
          values[channel] = L::splat(fill[channel]);
        put(point, values, true);
      });
}

inline void gather_bytes(const Cells<float>& cells, const Picture& picture) {
  if (picture.channels == 3) return gather_bytes_of<3>(cells, picture);
  if (picture.channels == 4) return gather_bytes_of<4>(cells, picture);
  if (picture.channels == 2) return gather_bytes_of<2>(cells, picture);
  gather_bytes_of<1>(cells, picture);
}

inline constexpr auto kGatherBytes = gather_bytes;
#endif

}  // namespace gridwarp::cpu::HWY_NAMESPACE
