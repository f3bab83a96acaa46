// Cuts work into boxes that a device can bind and dispatch.
#pragma once

#include <functional>
#include <vector>

#include "core/portable.h"
#include "core/strided.h"

namespace gridwarp::shaders {

struct Box {
  Sizes origin{};
  Sizes size{1, 1, 1, 1, 1};

  [[nodiscard]] std::int64_t volume() const {
    return size[0] * size[1] * size[2] * size[3] * size[4];
  }

  // This box, with the range of `other` along one axis.
  [[nodiscard]] Box with(int axis, const Box& other) const {
    Box box = *this;
    box.origin[axis] = other.origin[axis];
    box.size[axis] = other.size[axis];
    return box;
  }
};

inline Box whole(const Strided& array) { return {{}, array.size}; }

// The part of an array in a box. An axis of size 1 is broadcast.
inline Strided part_of(Strided array, const Box& box) {
  for (int axis = 0; axis < kAxes; ++axis) {
    if (array.size[axis] == 1) continue;
    array.data += box.origin[axis] * array.stride[axis] * size_of(array.dtype);
    array.size[axis] = box.size[axis];
  }
  return array;
}

// The axis along which an array reaches furthest, other than `except`.
inline int longest_reach(const Strided& array, int except = -1) {
  int longest = 0;
  const auto reach = [&](int axis) {
    return axis == except ? 0 : std::abs(array.stride[axis]) * (array.size[axis] - 1);
  };
  for (int axis = 1; axis < kAxes; ++axis) longest = reach(axis) >= reach(longest) ? axis : longest;
  return longest;
}

inline constexpr int kFits = -1;

// Halves a box along the axis that `objection` names for it, until that says kFits for each part.
// Returns no box for an empty one.
inline std::vector<Box> cut(const Box& box, const std::function<int(const Box&)>& objection) {
  std::vector<Box> parts;
  std::vector<Box> waiting(box.volume() == 0 ? 0 : 1, box);
  while (!waiting.empty()) {
    Box first = waiting.back();
    waiting.pop_back();
    const int axis = objection(first);
    if (axis == kFits) {
      parts.push_back(first);
      continue;
    }
    Box second = first;
    first.size[axis] = divide_up(first.size[axis], 2);
    second.origin[axis] += first.size[axis];
    second.size[axis] -= first.size[axis];
    waiting.insert(waiting.end(), {second, first});
  }
  return parts;
}

}  // namespace gridwarp::shaders
