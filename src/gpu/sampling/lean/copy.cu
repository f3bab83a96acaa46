// Copies an image to and from the layout and the type in which a lean kernel wants it.
#include <utility>

#include "gpu/sampling/call.h"
#include "gpu/sampling/lean/channel_lanes.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// Channels that only one of the arrays has are padding, and are written as 0.
template <class From, class To>
struct CopyChannels {
  static constexpr int kLeastBlocks = 8;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    PatchPoint pixels[1];
    const int item = patches.find(thread.block, lanes.point_of(thread), pixels);
    if (!pixels[0].is_active) return;
    const int read_at = from.offset_of(item, pixels[0].at);
    const int write_at = to.offset_of(item, pixels[0].at);
    lanes.for_each(thread, [&](int channel, int count) GRIDWARP_INLINE_LAMBDA {
      const auto read =
          read_channels(from, from.has_packs, read_at + channel * from.channel_stride, count);
      Pack<To, kPackWidth> pack;
      GRIDWARP_UNROLL
      for (int k = 0; k < kPackWidth; ++k) {
        if constexpr (std::is_same_v<From, To>) {
          pack.at[k] = read.at[k];
        } else {
          pack.at[k] = from_real<To>(read.at[k]);
        }
      }
      write_channels(to, to.has_packs, write_at + channel * to.channel_stride, count, pack);
    });
  }

  ChannelLanes lanes;
  Patches<3> patches;
  Planes<const From> from;
  Planes<To> to;
};

// Merges y and z into x where the strides of both arrays allow it, so that warps are full.
void merge_rows(Strided& first, Strided& second) {
  for (int axis = 1; axis < kMaxSpatialRank; ++axis) {
    const auto follows_x = [&](const Strided& array) {
      return array.size[axis] == 1 || array.stride[axis] == array.size[0] * array.stride[0];
    };
    if (!follows_x(first) || !follows_x(second)) return;
    for (Strided* const array : {&first, &second})
      array->size[0] *= std::exchange(array->size[axis], 1);
  }
}

template <class From, class To>
void copy_channels(Queue& queue, Strided from, Strided to) {
  if (from.size == to.size && from.stride == to.stride && from.span() == from.elements() &&
      from.lowest() == 0 && from.elements() % kPackWidth == 0 && fits_32_bits(from)) {
    // Only the type changes, so any four adjacent elements can move as the channels of a pixel.
    from.size = to.size = {from.elements() / kPackWidth, 1, 1, kPackWidth, 1};
    from.stride = to.stride = {kPackWidth, 0, 0, 1, 0};
  }
  merge_rows(from, to);
  const PerAxis<std::int64_t> extent{to.size[0], to.size[1], to.size[2]};
  const std::int64_t channels = std::min(from.size[kChannelAxis], to.size[kChannelAxis]);
  const ChannelLanes lanes(to.elements() / to.size[kChannelAxis], channels,
                           has_packs(to) ? from : to);
  const Patches<3> patches(extent, to.size[kItemAxis], {{kBlockThreads / lanes.count(), 1, 1}});
  queue.launch(CopyChannels<From, To>{lanes, patches, Planes<const From>(from), Planes<To>(to)},
               patches.blocks(), patches.block_size(lanes.count()));
}

}  // namespace

void copy_image(Queue& queue, const Strided& from, const Strided& to) {
  if (from.dtype != DType::float32)
    return copy_channels<Float16, Float16>(queue, from, to);  // any 16 bits
  visit_floating(to.dtype, [&](auto type) {
    if constexpr (sizeof(type) <= 4) copy_channels<float, decltype(type)>(queue, from, to);
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
