// Both gradients from one pass of geometry, or either alone.
#pragma once

#include "gpu/sampling/fill.h"
#include "gpu/sampling/sums.h"
#include "gpu/sampling/tile.h"

namespace gridwarp::GRIDWARP_GPU {

template <class Real>
struct BackwardJob {
  using Index = IndexFor<Real>;

  Geometry<Real> geometry;
  ThreadMap<Index> thread_map;
  Array<Index> upstream;
  Array<Index> input;
  Array<Index> sums;  // of the input gradient
  Array<Index> grad_coordinates;
  Fill<Real> fill;
  Index channels = 0;
  Index items_per_thread = 1;  // broadcast coordinates get the sum over the batch
  bool is_tiled = false;
};

template <class Real, int kRank, class Filter, class Sum, bool kSlope>
struct Backward {
  using Index = IndexFor<Real>;
  using Taps = Point<Real, kRank, Filter>;
  using Accumulator = typename Sum::Accumulator;
  static constexpr bool kScatter = !std::is_same_v<Sum, NoSum>;
  static constexpr int kCorners = Taps::kCorners;

  struct Shared {
    Real slopes[kSlope ? kRank * kBlockThreads : 1];
    std::conditional_t<kScatter, TileMemory<Accumulator>, char> tile;
  };

  // What a thread carries from one chunk of channels to the next.
  struct State {
    Tile<kRank> tile;
    Real weights[kCorners] = {};
    Real dots[kCorners] = {};  // the sum over channels of upstream * pixel
    Real slope[kRank] = {};
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    const Task<Index> task = job.thread_map.task_of(thread);
    const int lanes = job.thread_map.lanes();
    Taps point(job.geometry, task);
    State state;
    if constexpr (kScatter) {
      if (job.is_tiled) state.tile.set_up(thread, task, point, lanes, job.channels, shared.tile);
    }
    if (kScatter && Taps::kSlabs == 1 && point.is_covered()) point.weigh(state.weights);

    // Each thread goes through the same number of chunks, active or not, as a flush has barriers.
    GRIDWARP_NO_UNROLL
    for (Index item = task.item(); item < task.item() + (kSlope ? job.items_per_thread : 1);
         ++item) {
      GRIDWARP_NO_UNROLL
      for (Index first = 0; first < job.channels; first += lanes * state.tile.depth()) {
        if (point.is_covered()) run_chunk(task, point, item, first, state, shared);
        if constexpr (kScatter) {
          if (state.tile.exists()) {
            state.tile.template flush<Sum>(thread, shared.tile.sums, job.sums,
                                           job.sums.plane(item, first));
          }
        }
      }
    }
    if constexpr (kSlope) {
      if (Taps::kSlabs == 1 && point.is_covered()) point.add_slope(state.dots, state.slope);
      write_slope(task, state.slope, shared);
    }
  }

  GRIDWARP_DEVICE void run_chunk(const Task<Index>& task, Taps& point, Index item, Index first,
                                 State& state, Shared& shared) const {
    const Index from = job.upstream.offset_of(task.at, item);
    GRIDWARP_NO_UNROLL
    for (int slab = 0; slab < Taps::kSlabs; ++slab) {
      point.go_to_slab(slab);
      if constexpr (kScatter && Taps::kSlabs > 1) point.weigh(state.weights);
      GRIDWARP_NO_UNROLL
      for (int layer = 0; layer < state.tile.depth(); ++layer) {
        const Index channel = first + layer * job.thread_map.lanes() + task.lane;
        if (channel >= job.channels) break;
        const Real upstream = load<Real>(job.upstream.data, job.upstream.dtype,
                                         from + channel * job.upstream.stride[kChannelAxis]);
        if constexpr (kSlope) add_dots(point, item, channel, upstream, state.dots);
        if constexpr (kScatter)
          scatter(point, item, channel, upstream, layer, task.lane, state, shared);
      }
      if constexpr (kSlope && Taps::kSlabs > 1) {
        point.add_slope(state.dots, state.slope);
        GRIDWARP_UNROLL
        for (Real& dot : state.dots) dot = 0;
      }
    }
  }

  GRIDWARP_DEVICE void add_dots(const Taps& point, Index item, Index channel, Real upstream,
                                Real (&dots)[kCorners]) const {
    const Pack<Real, 1> fill{{job.fill.of(channel)}};
    Real values[kCorners][1];
    point.fetch(job.input, job.input.plane(item, channel), fill, values);
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner)
      dots[corner] = std::fma(upstream, values[corner][0], dots[corner]);
  }

  GRIDWARP_DEVICE void scatter(const Taps& point, Index item, Index channel, Real upstream,
                               int layer, int lane, const State& state, Shared& shared) const {
    Accumulator* const plane =
        reinterpret_cast<Accumulator*>(job.sums.data) + job.sums.plane(item, channel);
    const int shift = sum.shift_of(item, channel);
    const unsigned held = state.tile.held_corners(point);
    const unsigned inside = point.inside_corners();
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      const Accumulator term = sum.encode(state.weights[corner] * upstream, shift);
      if (((held >> corner) & 1) != 0) {
        Sum::add(&shared.tile.sums[state.tile.index_of(point, corner, layer, lane)], term);
      } else if (((inside >> corner) & 1) != 0) {
        Sum::add(plane + point.offset(corner, job.sums), term);
      }
    }
  }

  // Sums over the lanes of each point, in their order.
  GRIDWARP_DEVICE void write_slope(const Task<Index>& task, Real (&slope)[kRank],
                                   Shared& shared) const {
    const int lanes = job.thread_map.lanes();
    Real* const slopes = shared.slopes + task.point * lanes;
    if (lanes > 1) {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis)
        slopes[axis * kBlockThreads + task.lane] = slope[axis];
      __syncthreads();
    }
    if (!task.is_active || task.lane != 0) return;
    const Array<Index>& target = job.grad_coordinates;
    const Index offset = target.offset_of(task.at, task.item());
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      GRIDWARP_NO_UNROLL
      for (int lane = 1; lane < lanes; ++lane) slope[axis] += slopes[axis * kBlockThreads + lane];
      store<false>(target.data, target.dtype, offset + axis * target.stride[kChannelAxis],
                   slope[axis]);
    }
  }

  BackwardJob<Real> job;
  Sum sum;
};

}  // namespace gridwarp::GRIDWARP_GPU
