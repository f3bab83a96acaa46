// Nearest forward, which copies bits and so takes every type.
#pragma once

#include <cstring>

#include "cpu/machine.h"
#include "cpu/sampling/block_geometry.h"
#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {

// Copies one channel of the points [first, first + count) of a block.
template <class Word, class Real>
void copy_pixels(const Taps<Real>& taps, const Word* plane, int first, int count, Word* to,
                 std::int64_t step) {
  const Offset<Real>* const offsets = taps.offset + first;
  constexpr int kAtOnce = 16;
  int index = 0;
  for (; step == 1 && index + kAtOnce <= count; index += kAtOnce) {
    for (int axis = 0; axis < taps.rank; ++axis)
      prefetch(taps.next_coordinates[axis] + (first + index) * sizeof(Real));
    prefetch(reinterpret_cast<std::uintptr_t>(to + index) + taps.points * sizeof(Word));
    prefetch(rows_ahead(taps, plane + offsets[index], sizeof(Word)));
#pragma GCC unroll 16
    for (int next = 0; next < kAtOnce; ++next) to[index + next] = plane[offsets[index + next]];
  }
  for (; index < count; ++index) to[index * step] = plane[offsets[index]];
}

// Which points of a block keep their pixel, as masks: scattered points would mispredict a branch.
template <class Word>
struct Coverage {
  template <class Real>
  Coverage(const Taps<Real>& taps, int lanes) {
    if (taps.all_interior) return;
    for (int vector = 0; vector < taps.points; vector += lanes) {
      if (taps.reach[vector] == Reach::interior) continue;
      if (stop == 0) start = stop = vector;
      std::fill(keep + stop, keep + vector, static_cast<Word>(-1));
      for (stop = vector; stop < vector + lanes; ++stop)
        keep[stop] = taps.covered[stop] > 0 ? static_cast<Word>(-1) : 0;
    }
  }

  void fill_the_rest(Word fill, int first, int count, Word* __restrict to,
                     std::int64_t step) const {
    for (int point = std::max(first, start), end = std::min(first + count, stop); point < end;
         ++point) {
      Word& pixel = to[(point - first) * step];
      pixel = static_cast<Word>((pixel & keep[point]) | (fill & ~keep[point]));
    }
  }

  Word keep[kBlockPoints];
  int start = 0;  // all points outside [start, stop) keep theirs
  int stop = 0;
};

template <class Real>
void copy_nearest(const Sampling& sampling, const Image& input, const PointArray& output,
                  const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const Window window = whole_image(sampling, input);
  // Each channel goes over the same lines if they are adjacent, which must stay in the L1 cache.
  const bool has_wide_pixels = input.array.channel_stride == 1 && sampling.channels > 8;
  const Blocks blocks(
      sampling.batch,
      {sampling.points, has_wide_pixels ? kBlockPoints / 4 : kBlockPoints, sampling.points_run_on},
      sampling.channels);
  const Scratch<BlockGeometry<Real>> geometry(machine.threads.workers_for(blocks.tasks()));
  visit_word(output.element_size, [&](auto word) {
    using Word = decltype(word);
    const auto fill_of = [&](std::int64_t channel) {
      return static_cast<Word>(bits_of(sampling.fill_of(channel), output.dtype));
    };
    const Word common_fill = fill_of(0);
    blocks.run(machine.threads, [&](std::int64_t item, const Run& run, int worker) {
      const Taps<Real>& taps = geometry[worker].locate(sampling, kernels, window, item, only(run));
      const Coverage<Word> coverage(taps, kernels.rows.lanes);
      for (std::int64_t channel = 0; channel < sampling.channels; ++channel) {
        const auto* const plane = reinterpret_cast<const Word*>(input.array.at(item, channel));
        auto* const values = reinterpret_cast<Word*>(output.at(item, channel));
        const auto fill = sampling.channel_fill.empty() ? common_fill : fill_of(channel);
        for_each_piece(output.points, only(run), [&](std::int64_t at, int first, int count) {
          const std::int64_t step = output.points.inner_stride();
          copy_pixels(taps, plane, first, count, values + at, step);
          coverage.fill_the_rest(fill, first, count, values + at, step);
        });
      }
    });
  });
}

}  // namespace gridwarp::cpu
