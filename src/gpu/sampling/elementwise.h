// Kernels with a thread for each element of an array.
#pragma once

#include "gpu/queue.h"
#include "gpu/sampling/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

// Numbers the elements as they lie in the array's dense twin.
template <class Index>
class ElementOrder {
 public:
  explicit ElementOrder(const Strided& array)
      : count_(array.elements()), channels_first_(array.has_adjacent_channels()) {
    for (int axis = 0; axis < kAxes; ++axis) size_[axis] = Divisor<Index>(array.size[axis]);
  }

  // Returns false beyond the last element.
  GRIDWARP_DEVICE bool find(std::int64_t number, Index (&at)[kAxes]) const {
    if (number >= count_) return false;
    auto rest = static_cast<Index>(number);
    if (channels_first_) at[kChannelAxis] = size_[kChannelAxis].split(rest);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) at[axis] = size_[axis].split(rest);
    if (!channels_first_) at[kChannelAxis] = size_[kChannelAxis].split(rest);
    at[kItemAxis] = rest;
    return true;
  }

 private:
  Divisor<Index> size_[kAxes];
  std::int64_t count_;
  bool channels_first_;
};

template <class Index>
GRIDWARP_DEVICE Index offset_of_element(const Array<Index>& array, const Index (&at)[kAxes]) {
  return array.offset_of(at, at[kItemAxis]) + at[kChannelAxis] * array.stride[kChannelAxis];
}

// Sets every element to zero.
void clear(Queue& queue, const Strided& array);

}  // namespace gridwarp::GRIDWARP_GPU
