// What the lean backward kernels share.
#pragma once

#include "gpu/sampling/lean/locator.h"
#include "gpu/warp.h"

namespace gridwarp::GRIDWARP_GPU {

template <class T, int kRank, class Filter>
struct LeanBackward {
  using Taps = Box<kRank, Filter>;
  static constexpr int kCorners = Taps::kCorners;

  // A thread's point, as it goes through the channels.
  struct Cursor {
    PatchPoint point;
    Taps box;
    int item;
    unsigned corners;  // those inside the image; none for a thread that is not active
    float weights[kCorners];
    float dots[kCorners];  // the sum over the channels so far of upstream * pixel
    int upstream;          // these three are offsets
    int pixels;
    int sums;
  };

  LeanBackward(const SamplingCall& call, const PatchShape& shape)
      : patches(call.sampling.point_extent, call.sampling.batch, shape),
        locator(call.sampling),
        upstream(call.values),
        input(call.input),
        sums(call.grad_input.value_or(Strided{})),
        slopes(call.grad_coordinates.value_or(Strided{})),
        channels(static_cast<int>(call.sampling.channels)) {}

  [[nodiscard]] GRIDWARP_DEVICE bool needs_slopes() const {
    return Filter::kDegree > 0 && slopes.exists();
  }

  // At channel 0 of the point with that `number` in the patch. All threads must call it.
  GRIDWARP_DEVICE Cursor start(const Thread& thread, int number,
                               typename Locator<kRank, Filter>::Shared& shared) const {
    PatchPoint points[1];
    Taps boxes[1];
    const int item = patches.find(thread.block, number, points);
    locator.locate(thread, item, points, shared, boxes);
    Cursor cursor{points[0],
                  boxes[0],
                  item,
                  points[0].is_active ? locator.inside_corners(boxes[0]) : 0,
                  {},
                  {},
                  upstream.offset_of(item, points[0].at),
                  input.offset_of(item, boxes[0].first),
                  sums.offset_of(item, boxes[0].first)};
    cursor.box.weigh(cursor.weights);
    return cursor;
  }

  // Returns the upstream values of the next kCount channels, and adds those channels to the dots.
  // The whole warp must call it.
  template <int kCount>
  GRIDWARP_DEVICE void read(Cursor& cursor, float (&values)[kCount]) const {
    T raw[kCount];
    GRIDWARP_UNROLL
    for (T& value : raw) {
      value = read_only(upstream.data + cursor.upstream);
      cursor.upstream += upstream.channel_stride;
    }
    if (needs_slopes()) {
      // Most warps are far from the edges, and need not test each corner.
      const bool is_interior = all_in_warp(cursor.corners == Taps::kAllCorners);
      with_flag(is_interior, [&](auto skips_tests) GRIDWARP_INLINE_LAMBDA {
        T pixels[kCount][kCorners];
        GRIDWARP_UNROLL
        for (auto& channel : pixels) {
          Taps::read(input, cursor.pixels,
                     skips_tests ? Taps::kAllCorners : unhoisted(cursor.corners), channel);
          cursor.pixels += input.channel_stride;
        }
        GRIDWARP_UNROLL
        for (int channel = 0; channel < kCount; ++channel)
          add_to_dots(cursor, raw[channel], pixels[channel]);
      });
    }
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kCount; ++channel)
      values[channel] = to_real<float>(raw[channel]);
  }

  GRIDWARP_DEVICE static void add_to_dots(Cursor& cursor, T value, const T (&pixels)[kCorners]) {
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      cursor.dots[corner] =
          std::fma(to_real<float>(value), to_real<float>(pixels[corner]), cursor.dots[corner]);
    }
  }

  // Adds the terms of kCount channels at `corners`. `origin` is corner 0 of the first channel.
  template <int kCount>
  GRIDWARP_DEVICE static void scatter(const Cursor& cursor, const float (&values)[kCount],
                                      unsigned corners, float* origin,
                                      const int (&stride)[kMaxSpatialRank], int channel_stride) {
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      if (!Taps::has(corners, corner)) continue;
      GRIDWARP_UNROLL
      for (int channel = 0; channel < kCount; ++channel) {
        atomicAdd(origin + (Taps::step_to(corner, stride) + channel * channel_stride),
                  cursor.weights[corner] * values[channel]);
      }
    }
  }

  // Where `lanes` threads have each taken some of a point's channels, all of them must call it.
  GRIDWARP_DEVICE void write_slopes(const Thread& thread, const Cursor& cursor,
                                    int lanes = 1) const {
    if (!needs_slopes()) return;
    float found[kRank];
    locator.find_slopes(cursor.box, cursor.corners, cursor.dots, found);
    GRIDWARP_UNROLL
    for (float& slope : found) slope = sum_over_team(slope, thread.index, lanes);
    if (cursor.point.is_active && (thread.index & (lanes - 1)) == 0)
      slopes.write(cursor.item, cursor.point, found);
  }

  Patches<kRank> patches;
  Locator<kRank, Filter> locator;
  Planes<const T> upstream;
  Planes<const T> input;
  Planes<float> sums;
  Coordinates slopes;
  int channels;
};

}  // namespace gridwarp::GRIDWARP_GPU
