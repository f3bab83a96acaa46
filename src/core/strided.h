// Arrays with a stride for each axis, which is how GPU back ends address them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "core/sampling.h"

namespace gridwarp {

// The axes of every array of the sampling operators. The first three are x, y and z.
inline constexpr int kChannelAxis = 3;
inline constexpr int kItemAxis = 4;
inline constexpr int kAxes = 5;

using Sizes = std::array<std::int64_t, kAxes>;

struct Strided {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  Sizes size{1, 1, 1, 1, 1};
  Sizes stride{};

  [[nodiscard]] std::int64_t elements() const {
    return size[0] * size[1] * size[2] * size[3] * size[4];
  }

  // The least and the greatest offset of an element.
  [[nodiscard]] std::int64_t lowest() const { return sum_of_reaches(true); }
  [[nodiscard]] std::int64_t highest() const { return sum_of_reaches(false); }
  [[nodiscard]] std::int64_t span() const { return highest() - lowest() + 1; }

  [[nodiscard]] bool has_adjacent_channels() const {
    return size[kChannelAxis] > 1 && std::abs(stride[kChannelAxis]) == 1;
  }

  // The axes from the fastest to the slowest, as near to the order in memory as planar or
  // channels-last comes.
  [[nodiscard]] std::array<int, kAxes> order() const {
    if (has_adjacent_channels()) return kChannelsLast;
    return {0, 1, 2, kChannelAxis, kItemAxis};
  }

  // All elements, as nearly in the order of their addresses as the axes allow.
  [[nodiscard]] FlatAxes in_memory_order() const {
    std::array axes{0, 1, 2, kChannelAxis, kItemAxis};
    std::ranges::sort(axes, {}, [&](int axis) { return -std::abs(stride[axis]); });
    FlatAxes flat;
    for (const int axis : axes) flat.append(size[axis], stride[axis]);
    return flat;
  }

  // A dense array of the same sizes and order().
  [[nodiscard]] Strided dense_twin(void* memory, DType type) const {
    return dense(memory, type, size, order());
  }

  // A dense channels-last array, whose channels are rounded up to a multiple of `group`.
  [[nodiscard]] Strided padded_twin(void* memory, DType type, int group) const {
    Sizes padded = size;
    padded[kChannelAxis] = divide_up(size[kChannelAxis], group) * group;
    return dense(memory, type, padded, kChannelsLast);
  }

 private:
  static constexpr std::array<int, kAxes> kChannelsLast{kChannelAxis, 0, 1, 2, kItemAxis};

  static Strided dense(void* memory, DType type, const Sizes& sizes,
                       const std::array<int, kAxes>& axes) {
    Strided array{static_cast<std::byte*>(memory), type, sizes};
    std::int64_t step = 1;
    for (const int axis : axes) {
      array.stride[axis] = sizes[axis] == 1 ? 0 : step;
      step *= sizes[axis];
    }
    return array;
  }

  [[nodiscard]] std::int64_t sum_of_reaches(bool negative) const {
    std::int64_t sum = 0;
    for (int axis = 0; axis < kAxes; ++axis) {
      if ((stride[axis] < 0) == negative)
        sum += stride[axis] * std::max<std::int64_t>(size[axis] - 1, 0);
    }
    return sum;
  }
};

inline Strided strided_image(const Sampling& sampling, const Image& image) {
  const PointArray& array = image.array;
  return {
      array.data,
      array.dtype,
      {sampling.extent[0], sampling.extent[1], sampling.extent[2], sampling.channels, array.batch},
      {image.stride[0], image.stride[1], image.stride[2], array.channel_stride,
       array.batch_stride}};
}

// An array with `channels` values for each point.
inline Strided strided_points(const Sampling& sampling, const PointArray& array,
                              std::int64_t channels) {
  const PerAxis<std::int64_t>& size = sampling.point_extent;
  Strided result{array.data,
                 array.dtype,
                 {size[0], size[1], size[2], channels, array.batch},
                 {0, 0, 0, array.channel_stride, array.batch_stride}};
  if (array.data == nullptr) return result;
  std::int64_t inner = 1;
  for (int axis = 0; axis < kMaxSpatialRank && sampling.points > 0; inner *= size[axis++]) {
    if (size[axis] > 1) result.stride[axis] = array.points.offset_of(inner);
  }
  return result;
}

}  // namespace gridwarp
