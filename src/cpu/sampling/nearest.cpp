// Nearest forward, which copies bits.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <span>

#include "cpu/sampling/reader.h"

namespace gridwarp::cpu {
namespace {

// Some channels of a stretch of points, which are adjacent in the input and in the output.
template <class Word, class Real>
struct PixelCopy {
  const Word* from;      // the lowest of the item's first pixel
  std::uintptr_t ahead;  // the address to prefetch for a pixel at offset 0
  std::int64_t room;     // from there to the end of the input
  const std::byte* fill;
  Word* to;
  std::int64_t step;  // between points of the output
  std::int64_t channels;
  int first;  // point, in the block
  int count;
  const Offset<Real>* offsets;           // of the block
  std::span<const std::int16_t> filled;  // the points of the block, within this stretch
};

// Whether that many elements can be read at each point's offset.
template <class Word, class Real>
bool can_read(const PixelCopy<Word, Real>& copy, int elements) {
  using Limits = std::numeric_limits<Offset<Real>>;
  const auto last =
      static_cast<Offset<Real>>(std::min<std::int64_t>(copy.room - elements, Limits::max()));
  int beyond = 0;
  for (int point = 0; point < copy.count; ++point)
    beyond |= -int{copy.offsets[copy.first + point] > last};
  return beyond == 0;
}

// kChannels is 0 for any number.
template <int kChannels, bool kIsReversed, class Word, class Real>
void copy_pixels(const PixelCopy<Word, Real>& task) {
  const PixelCopy<Word, Real> copy = task;  // which the stores cannot alias
  const std::int64_t channels = kChannels > 0 ? kChannels : copy.channels;
  const Offset<Real>* const offsets = copy.offsets + copy.first;
  const auto move = [&](int point, Word* to, std::int64_t elements) {
    const Word* const from = copy.from + offsets[point];
    if constexpr (kIsReversed) {
      std::reverse_copy(from, from + elements, to);
    } else {
      std::memcpy(to, from, elements * sizeof(Word));
    }
  };
  int point = 0;
  if constexpr (kChannels > 0) {
    constexpr int kAtOnce = 16;
    constexpr int kBytes = kChannels * sizeof(Word);
    constexpr int kPerPrefetch = std::clamp<int>(std::bit_floor(unsigned{16 / kBytes}), 2, kAtOnce);
    // Four elements are one move, where three are two. The next pixel overwrites the fourth.
    constexpr int kMoved = kChannels == 3 && !kIsReversed ? 4 : kChannels;
    const bool is_dense = copy.step == kChannels && (kMoved == kChannels || can_read(copy, kMoved));
    for (; is_dense && point + kAtOnce <= copy.count; point += kAtOnce) {
      Word* const to = copy.to + point * kChannels;
      prefetch_ahead(to, kAtOnce, kChannels);
      for (int next = 0; next < kAtOnce; next += kPerPrefetch)
        prefetch(copy.ahead + offsets[point + next] * sizeof(Word));
#pragma GCC unroll 16
      for (int next = 0; next < kAtOnce; ++next)
        move(point + next, to + next * kChannels, next + 1 < kAtOnce ? kMoved : kChannels);
    }
  }
  for (; point < copy.count; ++point) move(point, copy.to + point * copy.step, channels);
  Word pixel[std::max(kChannels, 1)];  // a copy, which stays in a register
  std::memcpy(pixel, copy.fill, sizeof(pixel));
  const void* const fill = kChannels > 0 ? static_cast<const void*>(pixel) : copy.fill;
#pragma GCC unroll 4
  for (const std::int64_t filled : copy.filled)
    std::memcpy(copy.to + (filled - copy.first) * copy.step, fill, channels * sizeof(Word));
}

template <class Word, class Real>
auto copier_for(std::int64_t channels, bool is_reversed) {
  if (is_reversed) {
    return channels == 3   ? copy_pixels<3, true, Word, Real>
           : channels == 4 ? copy_pixels<4, true, Word, Real>
                           : copy_pixels<0, true, Word, Real>;
  }
  constexpr std::array kByChannels{
      copy_pixels<0, false, Word, Real>, copy_pixels<1, false, Word, Real>,
      copy_pixels<2, false, Word, Real>, copy_pixels<3, false, Word, Real>,
      copy_pixels<4, false, Word, Real>};
  return kByChannels.at(channels < std::ssize(kByChannels) ? channels : 0);
}

template <class Word, class Real>
void copy_block(const Call& call, const Boxes<Real>& boxes, const std::byte* fill_pixel,
                const std::byte* end, std::int64_t item, const Run& run) {
  const Sampling& sampling = call.sampling;
  const PointArray& input = call.input.array;
  const PointArray& output = call.values;
  const std::int64_t step = output.points.inner_stride();
  const bool has_pixels = std::abs(input.channel_stride) == 1 && output.channel_stride == 1;
  const std::int64_t together = has_pixels ? sampling.channels : 1;
  const bool is_reversed = together > 1 && input.channel_stride < 0;
  const auto copier = copier_for<Word, Real>(together, is_reversed);
  const std::int64_t ahead = kRowsAhead * call.input.stride[1] +
                             (sampling.rank == 3 ? kLayersAhead * call.input.stride[2] : 0);
  const std::int16_t* end_filled = boxes.filled.begin();
  const auto copy_stretch = [&](std::int64_t at, int first, int count) {
    const std::int16_t* const filled = end_filled;
    end_filled = first + count == run.count
                     ? boxes.filled.end()
                     : std::lower_bound(filled, boxes.filled.end(), first + count);
    for (std::int64_t channel = 0; channel < sampling.channels; channel += together) {
      const auto* const from =
          reinterpret_cast<const Word*>(input.at(item, is_reversed ? together - 1 : channel));
      copier({from, reinterpret_cast<std::uintptr_t>(from) + ahead * sizeof(Word),
              reinterpret_cast<const Word*>(end) - from, fill_pixel + channel * sizeof(Word),
              reinterpret_cast<Word*>(output.at(item, channel)) + at, step, together, first, count,
              boxes.offset, std::span(filled, end_filled)});
    }
  };
  for_each_piece(output.points, only(run), copy_stretch);
}

}  // namespace

template <class Real>
void copy_nearest(const Call& call, const Boxes<Real>& boxes, const std::byte* fill_pixel,
                  const std::byte* end, std::int64_t item, const Run& run) {
  visit_word(call.values.element_size,
             [&]<class Word>(Word) { copy_block<Word>(call, boxes, fill_pixel, end, item, run); });
}

template void copy_nearest(const Call&, const Boxes<float>&, const std::byte*, const std::byte*,
                           std::int64_t, const Run&);
template void copy_nearest(const Call&, const Boxes<double>&, const std::byte*, const std::byte*,
                           std::int64_t, const Run&);

}  // namespace gridwarp::cpu
