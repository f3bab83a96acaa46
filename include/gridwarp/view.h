// Descriptions of arrays that the caller owns.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "gridwarp/error.h"
#include "gridwarp/export.h"

namespace gridwarp {

enum class DType : std::uint8_t {
  float16,
  bfloat16,
  float32,
  float64,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  boolean,
};

GRIDWARP_API int size_of(DType dtype);
GRIDWARP_API std::string_view name_of(DType dtype);

enum class DeviceKind : std::uint8_t { cpu, cuda, rocm, vulkan, metal };

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

inline constexpr int kMaxRank = 8;

// A shape, or strides: up to kMaxRank integers.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  void push_back(std::int64_t value) {
    if (size_ == kMaxRank) throw ArgumentError("an array may have at most 8 axes");
    values_[size_++] = value;
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return values_.data() + size_; }
  std::int64_t& operator[](int axis) { return values_[axis]; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

// An array that is only read. `data` points at element (0, ..., 0) and is aligned to its type.
// Strides count elements and may be zero or negative; leave them empty for C order.
struct ConstView {
  const void* data = nullptr;
  DType dtype = DType::float32;
  Dims shape{};
  Dims strides{};
  Device device{};
  std::size_t byte_offset = 0;  // from `data` to element (0, ..., 0)
};

// An array that is written. No two of its elements may share an address.
struct View {
  void* data = nullptr;
  DType dtype = DType::float32;
  Dims shape{};
  Dims strides{};
  Device device{};
  std::size_t byte_offset = 0;

  operator ConstView() const { return {data, dtype, shape, strides, device, byte_offset}; }
};

}  // namespace gridwarp
