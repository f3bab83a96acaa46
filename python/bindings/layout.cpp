#include "layout.h"

#include <algorithm>
#include <cstdlib>

#include "arrays.h"

namespace gridwarp::python {
namespace {

// The size of `axes` if it is not there.
int index_of(const Dims& axes, std::int64_t axis) {
  return static_cast<int>(std::ranges::find(axes, axis) - axes.begin());
}

Dims with_first(std::int64_t first, const Dims& rest) {
  Dims all{first};
  for (const std::int64_t value : rest) all.push_back(value);
  return all;
}

Dims order_around(const Dims& spatial, bool has_channels_last) {
  Dims order{0};
  if (!has_channels_last) order.push_back(1);
  for (const std::int64_t axis : spatial) order.push_back(axis);
  if (has_channels_last) order.push_back(1);
  return order;
}

Dims first_spatial_axes(int count) {
  Dims axes;
  for (int axis = 0; axis < count; ++axis) axes.push_back(2 + axis);
  return axes;
}

}  // namespace

Layout::Layout(const nb::tuple& fields)
    : before_(to_dims(fields[0])), rank_(nb::cast<int>(fields[1])), after_(to_dims(fields[2])) {}

bool Layout::has_batch() const {
  return index_of(before_, 0) < before_.size() || index_of(after_, 0) < after_.size();
}

Dims Layout::kernel_axes(int spatial_axes) const {
  Dims axes = before_;
  for (const std::int64_t axis : first_spatial_axes(spatial_axes)) axes.push_back(axis);
  for (const std::int64_t axis : after_) axes.push_back(axis);
  return axes;
}

Dims Layout::to_kernel(const Dims& own, std::int64_t absent) const {
  const int spatial_axes = own.size() - before_.size() - after_.size();
  if (spatial_axes < 0) throw ArgumentError("an array has too few axes for its layout");
  const Dims axes = kernel_axes(spatial_axes);
  Dims moved;
  for (int axis = 0; axis < 2 + spatial_axes; ++axis) {
    const int at = index_of(axes, axis);
    moved.push_back(at < own.size() ? own[at] : absent);
  }
  return moved;
}

ConstView Layout::batched(ConstView coordinates) const {
  if (has_batch()) return coordinates;
  coordinates.shape = with_first(1, coordinates.shape);
  coordinates.strides = with_first(0, coordinates.strides);
  return coordinates;
}

nb::object Layout::new_result(nb::handle like, const Dims& shape, const Dims& order) const {
  static const nb::handle kTranspose = PyUnicode_InternFromString("transpose");
  const Dims axes = kernel_axes(shape.size() - 2);
  Dims stored_axes;
  Dims stored_shape;
  for (const std::int64_t axis : order) {
    if (index_of(axes, axis) == axes.size()) continue;
    stored_axes.push_back(axis);
    stored_shape.push_back(shape[static_cast<int>(axis)]);
  }
  nb::object stored = new_array(like, stored_shape);
  if (stored_axes == axes) return stored;
  Dims permutation;
  for (const std::int64_t axis : axes) permutation.push_back(index_of(stored_axes, axis));
  return stored.attr(kTranspose)(to_tuple(permutation));
}

Dims memory_order(const ConstView& image) {
  // 0 for an axis that has no order of its own, and so keeps its place.
  const auto step = [&](std::int64_t axis) {
    const int at = static_cast<int>(axis);
    return image.shape[at] > 1 ? std::abs(image.strides[at]) : 0;
  };
  Dims spatial = first_spatial_axes(image.shape.size() - 2);
  Dims by_speed;
  for (const std::int64_t axis : spatial) {
    if (step(axis) == 0) continue;
    by_speed.push_back(axis);
    for (int at = by_speed.size() - 1; at > 0 && step(by_speed[at - 1]) < step(axis); --at)
      std::swap(by_speed[at - 1], by_speed[at]);
  }
  for (int at = 0, next = 0; at < spatial.size(); ++at) {
    if (step(spatial[at]) != 0) spatial[at] = by_speed[next++];
  }
  const std::int64_t fastest = by_speed.empty() ? 0 : step(by_speed[by_speed.size() - 1]);
  return order_around(spatial, step(1) != 0 && step(1) < fastest);
}

Dims order_for_points(const Dims& order, int axes) {
  return order_around(first_spatial_axes(axes), order[order.size() - 1] == 1);
}

}  // namespace gridwarp::python
