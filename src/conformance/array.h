// Test arrays of any type and memory order, with guard bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "gridwarp/view.h"

namespace gridwarp::conformance {

enum class Layout : std::uint8_t {
  contiguous,
  channels_last,  // axis 1 varies fastest
  planar,         // the last axis varies slowest after the batch, like a permuted flow
  fortran,
  sliced,    // with gaps on every axis
  cropped,   // with a gap after each row
  reversed,  // negative strides
  repeated,  // a zero stride on axis 2; for inputs only
};

std::string_view name_of(Layout layout);

// The layout of a gradient, for an input that has this one.
inline Layout writable(Layout layout) {
  return layout == Layout::repeated ? Layout::contiguous : layout;
}

class Array {
 public:
  // An input. It has no guard, so that a sanitizer sees any read beyond it. Its gaps hold NaN.
  Array(DType dtype, const Dims& shape, Layout layout,
        const std::function<double(std::int64_t)>& value_at);

  // An output, with guard bytes around it and in its gaps.
  Array(DType dtype, const Dims& shape, Layout layout);

  Array(Array&&) = default;
  Array& operator=(Array&&) = default;

  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] bool guard_is_intact() const;
  [[nodiscard]] bool has_same_bytes(const Array& other) const { return bytes_ == other.bytes_; }

 private:
  void allocate(Layout layout, std::int64_t guard);

  View view_;
  std::vector<std::byte> bytes_;
};

}  // namespace gridwarp::conformance
