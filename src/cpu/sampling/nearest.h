// Nearest forward, which copies bits and so takes every type.
#pragma once

#include <cstring>

#include "cpu/machine.h"
#include "cpu/sampling/block_geometry.h"
#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {

// Copies one channel of the points [first, first + count) of a block.
template <class Word, class Real>
void copy_pixels(const Taps<Real>& taps, int lanes, const Word* plane, Word fill, int first,
                 int count, Word* to, std::int64_t step) {
  const Offset<Real>* const offsets = taps.offset + first;
  constexpr int kAtOnce = 16;
  int index = 0;
  for (; step == 1 && index + kAtOnce <= count; index += kAtOnce) {
    for (int axis = 0; axis < taps.rank; ++axis) prefetch(taps.next_coordinates[axis] + (first + index) * sizeof(Real));
    prefetch(reinterpret_cast<std::uintptr_t>(to + index) + taps.points * sizeof(Word));
    prefetch(rows_ahead(taps, plane + offsets[index], sizeof(Word)));
#pragma GCC unroll 16
    for (int next = 0; next < kAtOnce; ++next) to[index + next] = plane[offsets[index + next]];
  }
  for (; index < count; ++index) to[index * step] = plane[offsets[index]];
  if (taps.all_interior) return;
  for (int vector = first & -lanes; vector < first + count; vector += lanes) {
    if (taps.reach[vector] == Reach::interior) continue;
    for (int point = std::max(vector, first); point < std::min(vector + lanes, first + count);
         ++point) {
      Word& pixel = to[(point - first) * step];
      // A mask rather than a branch, which scattered points would mispredict.
      const auto keep = static_cast<Word>(-static_cast<std::int64_t>(taps.covered[point]));
      pixel = static_cast<Word>((pixel & keep) | (fill & ~keep));
    }
  }
}

template <class Real>
void copy_nearest(const Sampling& sampling, const Image& input, const PointArray& output,
                  const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const Window window = whole_image(sampling, input);
  const Blocks blocks(sampling.batch, {sampling.points, kBlockPoints, sampling.points_run_on},
                      sampling.channels);
  const Scratch<BlockGeometry<Real>> geometry(machine.threads.workers_for(blocks.tasks()));
  visit_word(output.element_size, [&](auto word) {
    using Word = decltype(word);
    blocks.run(machine.threads, [&](std::int64_t item, const Run& run, int worker) {
      const Taps<Real>& taps = geometry[worker].locate(sampling, kernels, window, item, only(run));
      for (std::int64_t channel = 0; channel < sampling.channels; ++channel) {
        const auto* const plane = reinterpret_cast<const Word*>(input.array.at(item, channel));
        auto* const values = reinterpret_cast<Word*>(output.at(item, channel));
        const auto fill = static_cast<Word>(bits_of(sampling.fill_of(channel), output.dtype));
        for_each_piece(output.points, only(run), [&](std::int64_t at, int first, int count) {
          copy_pixels(taps, kernels.rows.lanes, plane, fill, first, count, values + at,
                      output.points.inner_stride());
        });
      }
    });
  });
}

}  // namespace gridwarp::cpu
