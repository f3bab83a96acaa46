// One way to address every array of the sampling operators: as (batch, channel, point).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gridwarp/view.h"

namespace gridwarp {

// Axes that are walked as one flat index, in C order. Neighbours merge where their strides allow.
class FlatAxes {
 public:
  // Adds an axis inside those already there.
  void append(std::int64_t size, std::int64_t stride) {
    if (size == 1) return;
    if (rank_ > 0 && strides_[rank_ - 1] == size * stride) {
      sizes_[rank_ - 1] *= size;
      strides_[rank_ - 1] = stride;
    } else {
      sizes_[rank_] = size;
      strides_[rank_++] = stride;
    }
  }

  // These axes, inside one more.
  [[nodiscard]] FlatAxes within(std::int64_t size, std::int64_t stride) const {
    FlatAxes outer;
    outer.append(size, stride);
    for (int axis = 0; axis < rank_; ++axis) outer.append(sizes_[axis], strides_[axis]);
    return outer;
  }

  // Whether consecutive indices are always inner_stride() apart.
  [[nodiscard]] bool is_uniform() const { return rank_ <= 1; }
  [[nodiscard]] std::int64_t inner_size() const { return rank_ == 0 ? 1 : sizes_[rank_ - 1]; }
  [[nodiscard]] std::int64_t inner_stride() const { return rank_ == 0 ? 1 : strides_[rank_ - 1]; }

  [[nodiscard]] std::int64_t offset_of(std::int64_t index) const {
    std::int64_t offset = 0;
    for (int axis = rank_ - 1; axis > 0; --axis) {
      offset += index % sizes_[axis] * strides_[axis];
      index /= sizes_[axis];
    }
    return offset + index * strides_[0];
  }

 private:
  std::array<std::int64_t, kMaxRank> sizes_{};
  std::array<std::int64_t, kMaxRank> strides_{1};
  int rank_ = 0;
};

// The channels of a grid are its coordinates, and the points of an image are its pixels.
struct PointArray {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  int element_size = 0;
  std::int64_t batch = 0;
  std::int64_t batch_stride = 0;  // 0 for a batch of 1, which broadcasts it
  std::int64_t channel_stride = 0;
  FlatAxes points{};

  [[nodiscard]] std::byte* at(std::int64_t item, std::int64_t channel) const {
    return data + (item * batch_stride + channel * channel_stride) * element_size;
  }
};

// A dense array of (batch, points, channels).
inline PointArray interleaved_array(void* data, DType dtype, std::int64_t batch,
                                    std::int64_t points, std::int64_t channels) {
  PointArray array{static_cast<std::byte*>(data),      dtype, size_of(dtype), batch,
                   batch == 1 ? 0 : points * channels, 1};
  array.points.append(points, channels);
  return array;
}

// A dense array of (batch, channels, points).
inline PointArray planar_array(void* data, DType dtype, std::int64_t batch, std::int64_t points,
                               std::int64_t channels) {
  PointArray array{static_cast<std::byte*>(data),      dtype, size_of(dtype), batch,
                   batch == 1 ? 0 : points * channels, points};
  array.points.append(points, 1);
  return array;
}

}  // namespace gridwarp
