// Forward, where a thread takes all channels of its points.
#include "gpu/sampling/lean/locator.h"
#include "gpu/warp.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// A thread asks for the pixels of kPoints points and kChunk channels before it uses the first.
template <class T, int kRank, class Filter, int kPoints, int kChunk>
struct GatherPoints {
  using Taps = Box<kRank, Filter>;
  using Shared = typename Locator<kRank, Filter>::Shared;
  static constexpr int kCorners = Taps::kCorners;
  static constexpr int kLeastBlocks = kCorners * kPoints * kChunk >= 24 ? 3 : 4;

  // What a thread keeps of a point as it goes through the channels.
  struct Cursor {
    int from;
    int to;
    float weights[kCorners];
    unsigned corners;
    bool is_active;
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    PatchPoint points[kPoints];
    Taps boxes[kPoints];
    const int item = patches.find(thread.block, thread.index, points);
    locator.locate(thread, item, points, shared, boxes);
    Cursor cursors[kPoints];
    bool is_interior = true;
    GRIDWARP_UNROLL
    for (int which = 0; which < kPoints; ++which) {
      Cursor& cursor = cursors[which];
      cursor.from = input.offset_of(item, boxes[which].first);
      cursor.to = output.offset_of(item, points[which].at);
      cursor.is_active = points[which].is_active;
      boxes[which].weigh(cursor.weights);
      is_interior = is_interior && locator.is_interior(boxes[which]);
    }
    // Most warps are far from the edges, and need not test each corner.
    with_flag(all_in_warp(is_interior), [&](auto skips_tests) GRIDWARP_INLINE_LAMBDA {
      GRIDWARP_UNROLL
      for (int which = 0; which < kPoints; ++which) {
        cursors[which].corners =
            skips_tests ? Taps::kAllCorners : locator.inside_corners(boxes[which]);
      }
      for_each_chunk<kChunk>(channels, [&](auto count) GRIDWARP_INLINE_LAMBDA {
        gather<decltype(count)::value>(cursors);
      });
    });
  }

  // Takes the next kCount channels.
  template <int kCount>
  GRIDWARP_DEVICE void gather(Cursor (&cursors)[kPoints]) const {
    T pixels[kCount][kPoints][kCorners];
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kCount; ++channel) {
      GRIDWARP_UNROLL
      for (int which = 0; which < kPoints; ++which) {
        Cursor& cursor = cursors[which];
        Taps::read(input, cursor.from, cursor.corners, pixels[channel][which]);
        cursor.from += input.channel_stride;
      }
    }
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kCount; ++channel) {
      GRIDWARP_UNROLL
      for (int which = 0; which < kPoints; ++which) {
        Cursor& cursor = cursors[which];
        const T value = Taps::blend(cursor.weights, pixels[channel][which]);
        if (cursor.is_active) output.data[cursor.to] = value;
        cursor.to += output.channel_stride;
      }
    }
  }

  Patches<kRank> patches;
  Locator<kRank, Filter> locator;
  Planes<const T> input;
  Planes<T> output;
  int channels;
};

}  // namespace

void forward_by_points(Queue& queue, const SamplingCall& call) {
  with_lean_chunk(call, [&]<class T, int kRank, class Filter, int kChunk>() {
    // With one channel at a time, more points keep as many loads in flight.
    constexpr int kMostPoints = std::min(16 / Box<kRank, Filter>::kCorners, 4);
    constexpr int kPoints = kChunk == 1 ? kMostPoints : kMostPoints / 2;
    const Sampling& sampling = call.sampling;
    const Patches<kRank> patches(sampling.point_extent, sampling.batch,
                                 {kRowPatch<kRank>, kPoints});
    queue.launch(
        GatherPoints<T, kRank, Filter, kPoints, kChunk>{
            patches, Locator<kRank, Filter>(sampling), Planes<const T>(call.input),
            Planes<T>(call.values), static_cast<int>(sampling.channels)},
        patches.blocks(), patches.block_size());
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
