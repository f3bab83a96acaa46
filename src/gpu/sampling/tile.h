// A part of the input gradient that a block sums in shared memory, and then adds to global memory
// with one atomic for each pixel in place of one for each tap.
//
// A grid can point anywhere, so the tile is put over the pixels that the block's points reach. It
// may not cover them all; the caller sends the other taps straight to global memory.
#pragma once

#include <limits>

#include "gpu/sampling/point.h"

namespace gridwarp::GRIDWARP_GPU {

inline constexpr int kTileSize = 4096;
inline constexpr int kChunkDepth = 4;  // the most channels that a lane takes between flushes

template <class Accumulator>
struct TileMemory {
  int low[kMaxSpatialRank];
  int high[kMaxSpatialRank];
  int middle[kMaxSpatialRank];
  int hits;
  Accumulator sums[kTileSize];
};

// The sums lie as (layer, z, y, x, lane), and a layer has one channel for each lane. Every thread
// of the block holds the same Tile.
template <int kRank>
class Tile {
 public:
  [[nodiscard]] GRIDWARP_DEVICE bool exists() const { return layer_size_ > 0; }
  [[nodiscard]] GRIDWARP_DEVICE int depth() const { return depth_; }

  // Centres the tile on the block's taps, and clears it. It has barriers, so all threads must call
  // it.
  template <class Taps, class Index, class Accumulator>
  GRIDWARP_DEVICE void set_up(const Thread& thread, const Task<Index>& task, const Taps& point,
                              int lanes, Index channels, TileMemory<Accumulator>& memory) {
    lanes_ = lanes;
    find_bounds(task, point, memory);
    if (memory.high[0] < 0) return;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      low_[axis] = memory.low[axis];
      size_[axis] = lesser(memory.high[axis] - low_[axis] + 1, kTileSize + 1);
    }
    if (layer_size() > kTileSize && !shrink(thread, point, memory)) {
      size_[0] = 0;
      return;
    }
    layer_size_ = static_cast<int>(layer_size());
    const auto layers = static_cast<int>(lesser<Index>((channels - 1) / lanes + 1, kChunkDepth));
    depth_ = lesser(layers, kTileSize / layer_size_);
    for (int at = thread.index; at < depth_ * layer_size_; at += thread.block_size)
      memory.sums[at] = 0;
    __syncthreads();
  }

  // A bit for each corner that is inside the tile.
  template <class Taps>
  [[nodiscard]] GRIDWARP_DEVICE unsigned held_corners(const Taps& point) const {
    unsigned bits = 0;
    GRIDWARP_UNROLL
    for (int corner = 0; corner < Taps::kCorners; ++corner) {
      bool inside = true;
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        const auto step = point.pixel(corner, axis) - low_[axis];
        inside = inside && step >= 0 && step < size_[axis];
      }
      bits |= inside ? 1U << corner : 0;
    }
    return unhoisted(bits);
  }

  // The corner must be held.
  template <class Taps>
  [[nodiscard]] GRIDWARP_DEVICE int index_of(const Taps& point, int corner, int layer,
                                             int lane) const {
    int pixel = 0;
    GRIDWARP_UNROLL
    for (int axis = kRank - 1; axis >= 0; --axis) {
      pixel = pixel * side(axis) + static_cast<int>(point.pixel(corner, axis) - low_[axis]);
    }
    return layer * layer_size_ + pixel * lanes_ + lane;
  }

  // Adds the tile to the channels from the one at `plane`, and leaves it clear. It has barriers.
  template <class Sum, class Index>
  GRIDWARP_DEVICE void flush(const Thread& thread, typename Sum::Accumulator* sums,
                             const Array<Index>& gradient, Index plane) const {
    __syncthreads();
    GRIDWARP_NO_UNROLL
    for (auto at = static_cast<int>(unhoisted(thread.index)); at < layer_size_;
         at += thread.block_size) {
      auto rest = static_cast<unsigned>(at / lanes_);
      std::int64_t offset = plane + std::int64_t{at % lanes_} * gradient.stride[kChannelAxis];
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        const unsigned step = axis + 1 < kRank ? rest % side(axis) : rest;
        offset += (std::int64_t{low_[axis]} + step) * gradient.stride[axis];
        rest /= side(axis);
      }
      // Padding, and channels beyond the last, hold 0 and so are never written.
      GRIDWARP_NO_UNROLL
      for (int layer = 0; layer < depth_; ++layer) {
        const auto value = sums[layer * layer_size_ + at];
        if (value == 0) continue;
        sums[layer * layer_size_ + at] = 0;
        Sum::add(reinterpret_cast<typename Sum::Accumulator*>(gradient.data) + offset +
                     std::int64_t{layer} * lanes_ * gradient.stride[kChannelAxis],
                 value);
      }
    }
    __syncthreads();
  }

 private:
  // Rows have an odd length, so that a column of pixels lies in different banks.
  [[nodiscard]] GRIDWARP_DEVICE int side(int axis) const {
    return axis + 1 < kRank ? size_[axis] | 1 : size_[axis];
  }

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t layer_size() const {
    std::int64_t sums = lanes_;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) sums *= side(axis);
    return sums;
  }

  template <class Real, class Filter, class Index, class Accumulator>
  GRIDWARP_DEVICE static void find_bounds(const Task<Index>& task,
                                          const Point<Real, kRank, Filter>& point,
                                          TileMemory<Accumulator>& memory) {
    constexpr int kLargest = std::numeric_limits<int>::max();
    if (task.is_middle && task.lane == 0) {
      memory.hits = 0;
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        memory.low[axis] = kLargest;
        memory.high[axis] = -1;
        memory.middle[axis] = static_cast<int>(point.tap(axis, Filter::kTaps / 2));
      }
    }
    __syncthreads();
    if (point.is_covered() && task.lane == 0) {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        int low = kLargest;
        int high = -1;
        GRIDWARP_UNROLL
        for (int which = 0; which < Filter::kTaps; ++which) {
          const auto pixel = static_cast<int>(point.tap(axis, which));
          low = pixel < 0 ? low : lesser(low, pixel);
          high = greater(high, pixel);
        }
        atomicMin(&memory.low[axis], low);
        atomicMax(&memory.high[axis], high);
      }
    }
    __syncthreads();
  }

  // Cuts bounds that are too large down to the part around the middle point. Returns false if
  // too few points reach that part to repay a flush.
  template <class Taps, class Accumulator>
  GRIDWARP_DEVICE bool shrink(const Thread& thread, const Taps& point,
                              TileMemory<Accumulator>& memory) {
    while (layer_size() > kTileSize) {
      int longest = 0;
      GRIDWARP_UNROLL
      for (const int size : size_) longest = greater(longest, size);
      GRIDWARP_UNROLL
      for (int& size : size_) size = lesser(size, longest * 3 / 4);
    }
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      low_[axis] = greater(low_[axis], lesser(memory.middle[axis] - size_[axis] / 2,
                                              memory.high[axis] - size_[axis] + 1));
    }
    if (point.is_covered() && held_corners(point) != 0) atomicAdd(&memory.hits, 1);
    __syncthreads();
    return memory.hits * 4 >= thread.block_size;
  }

  int low_[kRank] = {};
  int size_[kRank] = {};
  int lanes_ = 1;
  int layer_size_ = 0;
  int depth_ = kChunkDepth;
};

}  // namespace gridwarp::GRIDWARP_GPU
