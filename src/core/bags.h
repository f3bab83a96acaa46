// A checked embedding_bag call, in the form that back ends take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/point_array.h"
#include "gridwarp/embedding_bag.h"

namespace gridwarp {

// An array of any shape, taken as one run of elements in C order.
struct Sequence {
  std::byte* data = nullptr;
  DType dtype = DType::int64;
  std::int64_t size = 0;
  FlatAxes axes{};

  [[nodiscard]] bool is_dense() const { return axes.is_uniform() && axes.inner_stride() == 1; }

  // Calls visit(position, element) for the elements [first, end), which must be of type T.
  template <class T, class Visit>
  void for_each(std::int64_t end, const Visit& visit, std::int64_t first = 0) const {
    T* const elements = reinterpret_cast<T*>(data);
    if (is_dense()) {
      for (std::int64_t at = first; at < end; ++at) visit(at, elements[at]);
    } else {
      for (std::int64_t at = first; at < end; ++at) visit(at, elements[axes.offset_of(at)]);
    }
  }

  // The same, for int32 or int64.
  template <class Visit>
  void for_each_integer(std::int64_t end, const Visit& visit, std::int64_t first = 0) const {
    if (dtype == DType::int32) return for_each<std::int32_t>(end, visit, first);
    return for_each<std::int64_t>(end, visit, first);
  }

  [[nodiscard]] std::int64_t integer_at(std::int64_t position) const {
    const std::int64_t offset = axes.offset_of(position);
    return dtype == DType::int32 ? reinterpret_cast<const std::int32_t*>(data)[offset]
                                 : reinterpret_cast<const std::int64_t*>(data)[offset];
  }
};

struct Matrix {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  int element_size = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  [[nodiscard]] std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + (row * row_stride + column * column_stride) * element_size;
  }

  [[nodiscard]] Matrix from_column(std::int64_t column) const {
    Matrix rest = *this;
    if (data != nullptr) rest.data = at(0, column);
    return rest;
  }
};

inline Matrix dense_matrix(void* data, DType dtype, std::int64_t columns) {
  return {static_cast<std::byte*>(data), dtype, size_of(dtype), columns, 1};
}

inline constexpr std::int64_t kNoPadding = -1;

struct Pooling {
  BagMode mode = BagMode::sum;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t bags = 0;
  Matrix table{};
  Sequence indices{};
  std::optional<Sequence> offsets{};  // absent for bags of one length
  std::optional<Sequence> weights{};
  std::int64_t padding = kNoPadding;
  bool scale_grad_by_freq = false;
  int bits = 0;  // 8 or 4 if the table holds packed rows, which only the CPU is given

  // For the host alone. start_of(bags) is the number of indices that are in a bag. The others must
  // not be read.
  [[nodiscard]] std::int64_t start_of(std::int64_t bag) const {
    if (bags == 0) return 0;
    if (!offsets) return bag * (indices.size / bags);
    return bag < offsets->size ? offsets->integer_at(bag) : indices.size;
  }
};

struct PoolingOutputs {
  std::optional<Matrix> output{};
  std::optional<Sequence> offset2bag{};
  std::optional<Sequence> bag_size{};
  std::optional<Sequence> max_indices{};
};

struct SparseGradient {
  Sequence rows{};
  Matrix values{};
  std::optional<Sequence> used{};
};

struct PoolingGradients {
  std::optional<Matrix> table{};
  std::function<SparseGradient(std::int64_t count)> sparse_table{};
  std::optional<Sequence> weights{};
};

}  // namespace gridwarp
