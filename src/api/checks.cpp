#include "api/checks.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/element.h"
#include "gridwarp/device.h"

namespace gridwarp {
namespace {

// Offsets in bytes, and sums of a few of them, stay far below 2^63.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

// True if each axis steps over everything that the axes with smaller strides reach.
bool has_distinct_elements(const Argument& argument) {
  const Dims& shape = argument.shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) continue;
    const std::int64_t stride = std::abs(argument.strides[axis]);
    std::int64_t reach = 0;
    for (int other = 0; other < shape.size(); ++other) {
      const std::int64_t step = std::abs(argument.strides[other]);
      if (other != axis && step <= stride) reach += step * (shape[other] - 1);
    }
    if (stride <= reach) return false;
  }
  return true;
}

}  // namespace

Dims c_order_strides(const Dims& shape) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '(';
  for (int axis = 0; axis < dims.size(); ++axis) stream << (axis == 0 ? "" : ", ") << dims[axis];
  return stream << ')';
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name_of(dtype); }

std::int64_t Checker::element_count(std::string_view name, const Dims& shape) const {
  // Axes of size 0 are left out of the product, so that no part of it can overflow later.
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail(name, " has a negative size in its shape ", shape);
    empty = empty || size == 0;
    if (size > 0 && (__builtin_mul_overflow(product, size, &product) || product > kMaxElements)) {
      fail(name, " has shape ", shape, ", whose size overflows");
    }
  }
  return empty ? 0 : product;
}

Argument Checker::describe(std::string_view name, const ConstView& view) {
  if (view.dtype > DType::boolean) {
    fail<TypeError>(name, " has the unknown type ", static_cast<int>(view.dtype));
  }
  const Device home = route_->home();
  if (view.device.kind != home.kind || (home.kind != DeviceKind::cpu && view.device != home)) {
    fail(name, " is on ", name_of(view.device), ", but the others are on ", name_of(home));
  }
  if (!view.strides.empty() && view.strides.size() != view.shape.size()) {
    fail(name, " has shape ", view.shape, " but strides ", view.strides);
  }
  Argument argument{view, name, element_count(name, view.shape)};
  argument.data = argument.placed = route_->address_of(view);
  argument.byte_offset = 0;
  if (view.strides.empty()) argument.strides = c_order_strides(view.shape);
  if (argument.elements == 0) {
    // Its pointer may be null, to which only 0 can be added.
    for (int axis = 0; axis < view.shape.size(); ++axis) argument.strides[axis] = 0;
    return argument;
  }

  const int size = size_of(view.dtype);
  const auto address = reinterpret_cast<std::uintptr_t>(argument.data);
  if (address == 0) fail(name, " has shape ", view.shape, " but a null pointer");
  if (address % size != 0) fail(name, " is at ", argument.data, ", not aligned for ", view.dtype);

  std::int64_t below = 0;
  std::int64_t above = 0;
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) argument.strides[axis] = 0;  // never used, so it may be anything
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(view.shape[axis] - 1, argument.strides[axis], &reach) ||
        reach > kMaxElements - above || reach < -kMaxElements - below) {
      fail(name, " has shape ", view.shape, " and strides ", view.strides, ", which overflow");
    }
    (reach < 0 ? below : above) += reach;
  }
  argument.begin = address + below * size;
  argument.end = address + (above + 1) * size;
  seen_.reserve(8);
  seen_.push_back({name, argument.begin, argument.end});
  return argument;
}

void Checker::place(Argument& argument, Access access) {
  if (argument.elements == 0) return;
  const std::uintptr_t below = reinterpret_cast<std::uintptr_t>(argument.data) - argument.begin;
  argument.placed =
      route_->place(argument.placed - below, argument.end - argument.begin, access) + below;
}

Argument Checker::input(std::string_view name, const ConstView& view, Access access) {
  Argument argument = describe(name, view);
  place(argument, access);
  return argument;
}

Argument Checker::output(std::string_view name, const View& view, const Dims& shape, DType dtype) {
  Argument argument = describe(name, view);
  require_shape(argument, shape);
  require_type(argument, dtype);
  require_writable(argument);
  const bool is_dense =
      std::cmp_equal(argument.end - argument.begin, argument.elements * size_of(dtype));
  place(argument, is_dense ? Access::overwrite : Access::update);
  return argument;
}

void Checker::require_writable(const Argument& argument) const {
  if (argument.elements == 0) return;
  if (!has_distinct_elements(argument)) {
    fail(argument.name, " has shape ", argument.shape, " and strides ", argument.strides,
         ", so its elements overlap");
  }
  for (const Extent& other : seen_) {
    if (argument.begin < other.end && other.begin < argument.end && other.name != argument.name) {
      fail(argument.name, " overlaps ", other.name, " in memory");
    }
  }
}

void Checker::require_type(const Argument& argument, DType dtype) const {
  if (argument.dtype != dtype)
    fail<TypeError>(argument.name, " has type ", argument.dtype, ", expected ", dtype);
}

void Checker::require_shape(const Argument& argument, const Dims& shape) const {
  if (argument.shape != shape) {
    fail(argument.name, " has shape ", argument.shape, ", expected ", shape);
  }
}

void Checker::require_floating(const Argument& argument) const {
  if (!is_floating(argument.dtype)) {
    fail<TypeError>(argument.name, " has type ", argument.dtype, ", expected a floating type");
  }
}

}  // namespace gridwarp
