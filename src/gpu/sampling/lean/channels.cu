// Kernels in which a team of lanes shares a point, and each lane takes four adjacent channels at a
// time. On channels-last memory, those are one load, store or atomic.
#include "gpu/sampling/lean/backward_job.h"
#include "gpu/sampling/lean/channel_lanes.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// Reads four channels, as pixels[channel][corner]. The corners that are left out are 0.
template <class Taps, class T>
GRIDWARP_DEVICE void read_corners(const Planes<const T>& image, int origin, unsigned corners,
                                  int count, T (&pixels)[kPackWidth][Taps::kCorners]) {
  with_flag(image.has_packs, [&](auto is_pack) GRIDWARP_INLINE_LAMBDA {
    GRIDWARP_UNROLL
    for (int corner = 0; corner < Taps::kCorners; ++corner) {
      Pack<T, kPackWidth> pack{};
      if (Taps::has(corners, corner)) {
        pack = read_channels(image, is_pack, origin + Taps::step_to(corner, image.stride), count);
      }
      GRIDWARP_UNROLL
      for (int k = 0; k < kPackWidth; ++k) pixels[k][corner] = pack.at[k];
    }
  });
}

template <class T, int kRank, class Filter>
struct GatherChannels {
  using Taps = Box<kRank, Filter>;
  using Shared = typename Locator<kRank, Filter>::Shared;
  static constexpr int kLeastBlocks = Taps::kCorners <= 4 ? 4 : Taps::kCorners <= 8 ? 3 : 2;

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    PatchPoint points[1];
    Taps boxes[1];
    const int item = patches.find(thread.block, lanes.point_of(thread), points);
    locator.locate(thread, item, points, shared, boxes);
    if (!points[0].is_active) return;
    float weights[Taps::kCorners];
    boxes[0].weigh(weights);
    const unsigned corners = locator.inside_corners(boxes[0]);
    const int from = input.offset_of(item, boxes[0].first);
    const int to = output.offset_of(item, points[0].at);
    lanes.for_each(thread, [&](int channel, int count) GRIDWARP_INLINE_LAMBDA {
      T pixels[kPackWidth][Taps::kCorners];
      read_corners<Taps>(input, from + channel * input.channel_stride, corners, count, pixels);
      Pack<T, kPackWidth> values;
      GRIDWARP_UNROLL
      for (int k = 0; k < kPackWidth; ++k) values.at[k] = Taps::blend(weights, pixels[k]);
      write_channels(output, output.has_packs, to + channel * output.channel_stride, count, values);
    });
  }

  ChannelLanes lanes;
  Patches<kRank> patches;
  Locator<kRank, Filter> locator;
  Planes<const T> input;
  Planes<T> output;
};

template <class T, int kRank, class Filter>
struct ScatterChannels {
  using Job = LeanBackward<T, kRank, Filter>;
  using Taps = typename Job::Taps;
  using Shared = typename Locator<kRank, Filter>::Shared;
  static constexpr int kLeastBlocks = Taps::kCorners <= 4 ? 4 : Taps::kCorners <= 8 ? 2 : 1;

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    typename Job::Cursor cursor = job.start(thread, lanes.point_of(thread), shared);
    const bool adds_packs = has_vector_atomics() && job.sums.has_packs;
    if (adds_packs || job.needs_slopes()) {
      lanes.for_each(thread, [&](int channel, int count) GRIDWARP_INLINE_LAMBDA {
        const Pack<T, kPackWidth> values =
            read_channels(job.upstream, job.upstream.has_packs,
                          cursor.upstream + channel * job.upstream.channel_stride, count);
        if (job.needs_slopes()) add_to_dots(cursor, channel, count, values);
        if (adds_packs) scatter_pack(cursor, channel, values);
      });
    }
    if (job.sums.exists() && !adds_packs) scatter_singly(thread, cursor);
    job.write_slopes(thread, cursor, lanes.count());
  }

  GRIDWARP_DEVICE void add_to_dots(typename Job::Cursor& cursor, int channel, int count,
                                   const Pack<T, kPackWidth>& values) const {
    T pixels[kPackWidth][Taps::kCorners];
    read_corners<Taps>(job.input, cursor.pixels + channel * job.input.channel_stride,
                       cursor.corners, count, pixels);
    GRIDWARP_UNROLL
    for (int k = 0; k < kPackWidth; ++k) Job::add_to_dots(cursor, values.at[k], pixels[k]);
  }

  GRIDWARP_DEVICE void scatter_pack(const typename Job::Cursor& cursor, int channel,
                                    const Pack<T, kPackWidth>& values) const {
    GRIDWARP_UNROLL
    for (int corner = 0; corner < Taps::kCorners; ++corner) {
      if (!Taps::has(cursor.corners, corner)) continue;
      float terms[kPackWidth];
      GRIDWARP_UNROLL
      for (int k = 0; k < kPackWidth; ++k)
        terms[k] = cursor.weights[corner] * to_real<float>(values.at[k]);
      atomic_add_four(
          job.sums.data + (cursor.sums + channel + Taps::step_to(corner, job.sums.stride)), terms);
    }
  }

  // Adjacent lanes take adjacent channels here, so that their atomics fall into one sector.
  GRIDWARP_DEVICE void scatter_singly(const Thread& thread,
                                      const typename Job::Cursor& cursor) const {
    GRIDWARP_NO_UNROLL
    for (int channel = lanes.lane_of(thread); channel < job.channels; channel += lanes.count()) {
      const float value[] = {to_real<float>(read_only(
          job.upstream.data + (cursor.upstream + channel * job.upstream.channel_stride)))};
      Job::scatter(cursor, value, cursor.corners,
                   job.sums.data + (cursor.sums + channel * job.sums.channel_stride),
                   job.sums.stride, 0);
    }
  }

  ChannelLanes lanes;
  Job job;
};

ChannelLanes lanes_for(const SamplingCall& call) {
  return {call.sampling.points * call.sampling.batch, call.sampling.channels, call.values};
}

}  // namespace

void forward_by_channels(Queue& queue, const SamplingCall& call) {
  with_lean_constants(call, [&]<class T, int kRank, class Filter>() {
    const Sampling& sampling = call.sampling;
    const ChannelLanes lanes = lanes_for(call);
    const Patches<kRank> patches(sampling.point_extent, sampling.batch, lanes.patch(kRank));
    queue.launch(
        GatherChannels<T, kRank, Filter>{lanes, patches, Locator<kRank, Filter>(sampling),
                                         Planes<const T>(call.input), Planes<T>(call.values)},
        patches.blocks(), patches.block_size(lanes.count()));
  });
}

void backward_by_channels(Queue& queue, const SamplingCall& call) {
  with_lean_constants(call, [&]<class T, int kRank, class Filter>() {
    using Kernel = ScatterChannels<T, kRank, Filter>;
    const ChannelLanes lanes = lanes_for(call);
    const typename Kernel::Job job(call, lanes.patch(kRank));
    queue.launch(Kernel{lanes, job}, job.patches.blocks(), job.patches.block_size(lanes.count()));
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
