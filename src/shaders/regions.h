// Cuts work into regions that a device can bind and dispatch.
#pragma once

#include <functional>
#include <vector>

#include "core/portable.h"
#include "core/strided.h"

namespace gridwarp::shaders {

struct Region {
  Sizes origin{};
  Sizes size{1, 1, 1, 1, 1};

  [[nodiscard]] std::int64_t volume() const {
    return size[0] * size[1] * size[2] * size[3] * size[4];
  }

  // This region, with the range of `other` along one axis.
  [[nodiscard]] Region with(int axis, const Region& other) const {
    Region region = *this;
    region.origin[axis] = other.origin[axis];
    region.size[axis] = other.size[axis];
    return region;
  }
};

inline Region whole(const Strided& array) { return {{}, array.size}; }

// The part of an array in a region. An axis of size 1 is broadcast.
inline Strided part_of(Strided array, const Region& region) {
  for (int axis = 0; axis < kAxes; ++axis) {
    if (array.size[axis] == 1) continue;
    array.data += region.origin[axis] * array.stride[axis] * size_of(array.dtype);
    array.size[axis] = region.size[axis];
  }
  return array;
}

// The axis that spans the most memory, other than `except`.
inline int widest_axis(const Strided& array, int except = -1) {
  int widest = 0;
  const auto span = [&](int axis) {
    return axis == except ? 0 : std::abs(array.stride[axis]) * (array.size[axis] - 1);
  };
  for (int axis = 1; axis < kAxes; ++axis) widest = span(axis) >= span(widest) ? axis : widest;
  return widest;
}

inline constexpr int kFits = -1;

// Gives the axis along which a region must be cut, or kFits.
using CutRule = std::function<int(const Region&)>;

// Halves a region until each part fits the rule.
// Returns no region for an empty one.
inline std::vector<Region> cut(const Region& region, const CutRule& rule) {
  std::vector<Region> parts;
  std::vector<Region> waiting(region.volume() == 0 ? 0 : 1, region);
  while (!waiting.empty()) {
    Region first = waiting.back();
    waiting.pop_back();
    const int axis = rule(first);
    if (axis == kFits) {
      parts.push_back(first);
      continue;
    }
    Region second = first;
    first.size[axis] = divide_up(first.size[axis], 2);
    second.origin[axis] += first.size[axis];
    second.size[axis] -= first.size[axis];
    waiting.insert(waiting.end(), {second, first});
  }
  return parts;
}

}  // namespace gridwarp::shaders
