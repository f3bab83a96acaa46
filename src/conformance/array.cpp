#include "conformance/array.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/element.h"
#include "reference/tensor.h"

namespace gridwarp::conformance {
namespace {

constexpr std::byte kUnwritten{0xFF};  // NaN in every floating type
constexpr std::int64_t kGuardElements = 67;

// From the axis that varies slowest to the one that varies fastest.
std::vector<int> axis_order(int rank, Layout layout) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::fortran) std::ranges::reverse(order);
  if (rank > 2 && layout == Layout::channels_last) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  if (rank > 2 && layout == Layout::planar) {
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  }
  return order;
}

}  // namespace

std::string_view name_of(Layout layout) {
  constexpr std::array<std::string_view, 8> kNames{"contiguous", "channels_last", "planar",
                                                   "fortran",    "sliced",        "cropped",
                                                   "reversed",   "repeated"};
  return kNames.at(static_cast<std::size_t>(layout));
}

Array::Array(DType dtype, const Dims& shape, Layout layout,
             const std::function<double(std::int64_t)>& value_at)
    : view_{nullptr, dtype, shape} {
  allocate(layout, 0);
  visit_any(dtype, [&](auto type) {
    using T = decltype(type);
    std::int64_t index = 0;
    for (const std::int64_t offset : reference::offsets_of(view_)) {
      static_cast<T*>(view_.data)[offset] = narrow<T>(value_at(index++));
    }
  });
}

Array::Array(DType dtype, const Dims& shape, Layout layout) : view_{nullptr, dtype, shape} {
  allocate(layout, kGuardElements);
}

void Array::allocate(Layout layout, std::int64_t guard) {
  const Dims& shape = view_.shape;
  const std::vector<int> order = axis_order(shape.size(), layout);
  view_.strides = shape;
  std::int64_t stride = layout == Layout::sliced ? 2 : 1;
  std::int64_t last = 0;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const std::int64_t size = std::max<std::int64_t>(shape[*axis], 1);
    const bool repeats = layout == Layout::repeated && *axis == 2;
    view_.strides[*axis] = repeats ? 0 : layout == Layout::reversed ? -stride : stride;
    if (repeats) continue;
    last += (size - 1) * stride;
    const bool gap = layout == Layout::sliced || (layout == Layout::cropped && stride == 1);
    stride *= size + (gap ? 3 : 0);
  }
  const int size = size_of(view_.dtype);
  bytes_.assign((last + 1 + 2 * guard) * size, kUnwritten);
  view_.data = bytes_.data() + (guard + (layout == Layout::reversed ? last : 0)) * size;
}

bool Array::guard_is_intact() const {
  std::vector<std::byte> rest = bytes_;
  const int size = size_of(view_.dtype);
  std::byte* const data = rest.data() + (static_cast<std::byte*>(view_.data) - bytes_.data());
  for (const std::int64_t offset : reference::offsets_of(view_)) {
    std::fill_n(data + offset * size, size, kUnwritten);
  }
  return std::ranges::count(rest, kUnwritten) == std::ssize(rest);
}

}  // namespace gridwarp::conformance
