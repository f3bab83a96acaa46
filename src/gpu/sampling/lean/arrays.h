// How the lean kernels address their arrays: with 32-bit offsets, and a constant element type.
#pragma once

#include "core/strided.h"
#include "gpu/sampling/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

// It is absent if it has no data.
template <class T>
struct Planes {
  explicit Planes(const Strided& array)
      : data(reinterpret_cast<T*>(array.data)),
        item_stride(static_cast<int>(array.stride[kItemAxis])),
        channel_stride(static_cast<int>(array.stride[kChannelAxis])),
        has_packs(GRIDWARP_GPU::has_packs(array)) {
    for (int axis = 0; axis < kMaxSpatialRank; ++axis)
      stride[axis] = static_cast<int>(array.stride[axis]);
  }

  [[nodiscard]] GRIDWARP_DEVICE bool exists() const { return data != nullptr; }

  // Of the first channel of a pixel or a point. `at` starts with x.
  template <int kCount>
  [[nodiscard]] GRIDWARP_DEVICE int offset_of(int item, const int (&at)[kCount]) const {
    int offset = item * item_stride;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kCount; ++axis) offset += at[axis] * stride[axis];
    return offset;
  }

  T* data;
  int item_stride;
  int channel_stride;
  int stride[kMaxSpatialRank] = {};
  bool has_packs;
};

// The next two move kPackWidth channels from the one at `offset`, of which only the first `count`
// need exist. `is_pack` is the array's `has_packs`, which makes that one instruction.

template <class T>
GRIDWARP_DEVICE Pack<T, kPackWidth> read_channels(const Planes<const T>& array, bool is_pack,
                                                  int offset, int count) {
  if (is_pack) return read_only_pack<kPackWidth>(array.data + offset);
  Pack<T, kPackWidth> pack{};
  GRIDWARP_UNROLL
  for (int k = 0; k < kPackWidth; ++k) {
    if (k < count) pack.at[k] = read_only(array.data + (offset + k * array.channel_stride));
  }
  return pack;
}

template <class T>
GRIDWARP_DEVICE void write_channels(const Planes<T>& array, bool is_pack, int offset, int count,
                                    const Pack<T, kPackWidth>& pack) {
  if (is_pack) return store_pack(array.data + offset, pack);
  GRIDWARP_UNROLL
  for (int k = 0; k < kPackWidth; ++k) {
    if (k < count) array.data[offset + k * array.channel_stride] = pack.at[k];
  }
}

// Calls visit(std::bool_constant<condition>{}), which takes a branch out of the loops inside it.
template <class Visit>
GRIDWARP_DEVICE void with_flag(bool condition, const Visit& visit) {
  if (condition) return visit(std::true_type{});
  visit(std::false_type{});
}

// Calls visit(count) for each chunk of channels in turn, where `count` is a constant: kChunk while
// so many are left, and then 1.
template <int kChunk, class Visit>
GRIDWARP_DEVICE void for_each_chunk(int channels, const Visit& visit) {
  GRIDWARP_NO_UNROLL
  for (; channels >= kChunk; channels -= kChunk) visit(std::integral_constant<int, kChunk>{});
  if constexpr (kChunk > 1) for_each_chunk<1>(channels, visit);
}

}  // namespace gridwarp::GRIDWARP_GPU
