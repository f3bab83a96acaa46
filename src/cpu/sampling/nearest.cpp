// Nearest forward, which copies bits.
#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/sampling/reader.h"

namespace gridwarp::cpu {
namespace {

// Some channels of a stretch of points, which are adjacent in the input and in the output.
template <class Word, class Real>
struct PixelCopy {
  const Word* from;      // the lowest of the item's first pixel
  std::uintptr_t ahead;  // the address to prefetch for a pixel at offset 0
  const std::byte* fill;
  Word* to;
  std::int64_t step;  // between points of the output
  std::int64_t channels;
  int first;  // point, in the block
  int count;
  const Offset<Real>* offsets;  // of the block
  std::span<const Offset<Real>> filled;
};

// kChannels is 0 for any number.
template <int kChannels, bool kIsReversed, class Word, class Real>
void copy_pixels(const PixelCopy<Word, Real> copy) {
  const std::int64_t channels = kChannels > 0 ? kChannels : copy.channels;
  const auto move = [&](Offset<Real> offset, Word* to) {
    if constexpr (kIsReversed) {
      std::reverse_copy(copy.from + offset, copy.from + offset + channels, to);
    } else {
      std::memcpy(to, copy.from + offset, channels * sizeof(Word));
    }
  };
  const Offset<Real>* const offsets = copy.offsets + copy.first;
  int point = 0;
  if constexpr (kChannels > 0) {
    constexpr int kAtOnce = 16;
    constexpr int kPerPrefetch =
        std::clamp<int>(kCacheLine / (kChannels * sizeof(Word)), 4, kAtOnce);
    for (; copy.step == kChannels && point + kAtOnce <= copy.count; point += kAtOnce) {
      Word* const to = copy.to + point * kChannels;
      for (int next = 0; next < kAtOnce; next += kPerPrefetch) {
        prefetch(reinterpret_cast<std::uintptr_t>(to + next * kChannels) +
                 sizeof(Word) * kBlockPoints * kChannels);
        prefetch(copy.ahead + offsets[point + next] * sizeof(Word));
      }
#pragma GCC unroll 16
      for (int next = 0; next < kAtOnce; ++next) move(offsets[point + next], to + next * kChannels);
    }
  }
  for (; point < copy.count; ++point) move(offsets[point], copy.to + point * copy.step);
  for (const Offset<Real> filled : copy.filled)
    std::memcpy(copy.to + (filled - copy.first) * copy.step, copy.fill, channels * sizeof(Word));
}

template <class Word, class Real>
auto copier_for(std::int64_t channels, bool is_reversed) {
  if (is_reversed)
    return channels == 3 ? copy_pixels<3, true, Word, Real> : copy_pixels<0, true, Word, Real>;
  constexpr std::array kByChannels{
      copy_pixels<0, false, Word, Real>, copy_pixels<1, false, Word, Real>,
      copy_pixels<2, false, Word, Real>, copy_pixels<3, false, Word, Real>,
      copy_pixels<4, false, Word, Real>};
  return kByChannels.at(channels < std::ssize(kByChannels) ? channels : 0);
}

template <class Word, class Real>
void copy_block(const Call& call, const Boxes<Real>& boxes, const std::byte* fill_pixel,
                std::int64_t item, const Run& run) {
  const Sampling& sampling = call.sampling;
  const PointArray& input = call.input.array;
  const PointArray& output = call.values;
  const std::int64_t step = output.points.inner_stride();
  const bool has_pixels = std::abs(input.channel_stride) == 1 && output.channel_stride == 1;
  const std::int64_t together = has_pixels ? sampling.channels : 1;
  const bool is_reversed = together > 1 && input.channel_stride < 0;
  const auto copier = copier_for<Word, Real>(together, is_reversed);
  const Offset<Real>* filled = boxes.filled;
  for_each_piece(output.points, only(run), [&](std::int64_t at, int first, int count) {
    const std::span own(filled,
                        std::lower_bound(filled, boxes.filled + boxes.filled_count, first + count));
    filled += own.size();
    for (std::int64_t channel = 0; channel < sampling.channels; channel += together) {
      const auto* const from =
          reinterpret_cast<const Word*>(input.at(item, is_reversed ? together - 1 : channel));
      const std::uintptr_t ahead =
          reinterpret_cast<std::uintptr_t>(from) + kRowsAhead * call.input.stride[1] * sizeof(Word);
      copier({from, ahead, fill_pixel + channel * sizeof(Word),
              reinterpret_cast<Word*>(output.at(item, channel)) + at, step, together, first, count,
              boxes.offset, own});
    }
  });
}

}  // namespace

template <class Real>
void copy_nearest(const Call& call, const Boxes<Real>& boxes, const std::byte* fill_pixel,
                  std::int64_t item, const Run& run) {
  visit_word(call.values.element_size,
             [&]<class Word>(Word) { copy_block<Word>(call, boxes, fill_pixel, item, run); });
}

template void copy_nearest(const Call&, const Boxes<float>&, const std::byte*, std::int64_t,
                           const Run&);
template void copy_nearest(const Call&, const Boxes<double>&, const std::byte*, std::int64_t,
                           const Run&);

}  // namespace gridwarp::cpu
