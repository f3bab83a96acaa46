// Label mode: a vote among the corners of linear.
#pragma once

#include "core/label.h"
#include "cpu/machine.h"
#include "cpu/sampling/block_geometry.h"
#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {

// For one channel of the points [first, first + count) of a block.
template <int kCorners, class T, class Real>
void vote_for_points(const Taps<Real>& taps, int lanes, const T* plane, T fill, int first,
                     int count, T* to, std::int64_t step) {
  for (int point = first; point < first + count; ++point, to += step) {
    const int vector = point & -lanes;
    const int slot = vector * kCorners + (point - vector);
    const Reach reach = taps.reach[vector];
    if (reach == Reach::outside) {
      *to = fill;
      continue;
    }
    T labels[kCorners];
    Real weights[kCorners];
    for (int corner = 0; corner < kCorners; ++corner) {
      const int own = slot + corner * lanes;
      labels[corner] = reach == Reach::interior ? plane[taps.offset[slot] + taps.step[corner]]
                       : taps.inside[own] != 0  ? plane[taps.offset[own]]
                                                : fill;
      weights[corner] = taps.weight[own];
    }
    *to = vote(labels, weights);
  }
}

template <class Real>
void vote_for_labels(const Sampling& sampling, const Image& input, const PointArray& output,
                     const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const Window window = whole_image(sampling, input);
  const Blocks blocks(sampling.batch,
                      {sampling.points, block_points(sampling), sampling.points_run_on},
                      sampling.channels * sampling.corners());
  const Scratch<BlockGeometry<Real>> geometry(machine.threads.workers_for(blocks.tasks()));
  blocks.run(machine.threads, [&](std::int64_t item, const Run& run, int worker) {
    const Taps<Real>& taps =
        geometry[worker].locate_and_weigh(sampling, kernels, window, item, only(run));
    visit_any(output.dtype, [&](auto type) {
      using T = decltype(type);
      if constexpr (std::is_integral_v<T>) {
        const auto vote_for = sampling.rank == 3   ? vote_for_points<8, T, Real>
                              : sampling.rank == 2 ? vote_for_points<4, T, Real>
                                                   : vote_for_points<2, T, Real>;
        for (std::int64_t channel = 0; channel < sampling.channels; ++channel) {
          for_each_piece(output.points, only(run), [&](std::int64_t at, int first, int count) {
            vote_for(
                taps, kernels.rows.lanes, reinterpret_cast<const T*>(input.array.at(item, channel)),
                narrow<T>(sampling.fill_of(channel)), first, count,
                reinterpret_cast<T*>(output.at(item, channel)) + at, output.points.inner_stride());
          });
        }
      }
    });
  });
}

}  // namespace gridwarp::cpu
