// How the bag kernels read their arguments, none of which they trust.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "core/bags.h"
#include "core/fault.h"
#include "gpu/elements.h"
#include "gpu/queue.h"

namespace gridwarp::GRIDWARP_GPU {

// A Sequence, which has at most two axes. It is absent if it has no data.
class List {
 public:
  List() = default;
  explicit List(const Sequence& sequence)
      : data_(sequence.size == 0 ? nullptr : sequence.data),
        dtype_(sequence.dtype),
        stride_(sequence.axes.inner_stride()) {
    if (sequence.size == 0 || sequence.axes.is_uniform()) return;
    row_size_ = sequence.axes.inner_size();
    row_stride_ = sequence.axes.offset_of(row_size_);
  }
  explicit List(const std::optional<Sequence>& sequence)
      : List(sequence ? List(*sequence) : List()) {}
  explicit List(std::int64_t* scratch) : data_(reinterpret_cast<std::byte*>(scratch)) {}

  [[nodiscard]] GRIDWARP_PORTABLE bool exists() const { return data_ != nullptr; }

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t integer(std::int64_t at) const {
    return dtype_ == DType::int32 ? element<std::int32_t>(at) : element<std::int64_t>(at);
  }

  GRIDWARP_DEVICE void set_integer(std::int64_t at, std::int64_t value) const {
    if (dtype_ == DType::int32) {
      element<std::int32_t>(at) = static_cast<std::int32_t>(value);
    } else {
      element<std::int64_t>(at) = value;
    }
  }

  template <class Real>
  [[nodiscard]] GRIDWARP_DEVICE Real real(std::int64_t at) const {
    return load<Real, false>(data_, dtype_, offset_of(at));
  }

  template <class Real>
  GRIDWARP_DEVICE void set_real(std::int64_t at, Real value) const {
    store<false>(data_, dtype_, offset_of(at), value);
  }

 private:
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t offset_of(std::int64_t at) const {
    return row_size_ == 0 ? at * stride_ : at / row_size_ * row_stride_ + at % row_size_ * stride_;
  }

  template <class T>
  [[nodiscard]] GRIDWARP_DEVICE T& element(std::int64_t at) const {
    return reinterpret_cast<T*>(data_)[offset_of(at)];
  }

  std::byte* data_ = nullptr;
  DType dtype_ = DType::int64;
  std::int64_t stride_ = 1;
  std::int64_t row_size_ = 0;
  std::int64_t row_stride_ = 0;
};

template <class T>
using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

// With the columns as channels, and the rows as items.
inline Strided strided_rows(const Matrix& matrix, std::int64_t columns, std::int64_t rows = 1) {
  return {matrix.data,
          matrix.dtype,
          {1, 1, 1, columns, rows},
          {0, 0, 0, matrix.column_stride, matrix.row_stride}};
}

template <class T>
GRIDWARP_DEVICE T* element_of(const Matrix& matrix, std::int64_t row, std::int64_t column) {
  return reinterpret_cast<T*>(matrix.data) + row * matrix.row_stride +
         column * matrix.column_stride;
}

// Returns the first of [low, high) for which `is_before` is false, or else `high`.
template <class Predicate>
GRIDWARP_DEVICE std::int64_t partition_point(std::int64_t low, std::int64_t high,
                                             const Predicate& is_before) {
  while (low < high) {
    const std::int64_t middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

inline constexpr std::int64_t kNone = -1;

struct BagList {
  BagList(const Pooling& pooling, std::uint32_t* fault_word)
      : indices(pooling.indices),
        offsets(pooling.offsets),
        weights(pooling.weights),
        length(pooling.indices.size),
        offset_count(pooling.offsets ? pooling.offsets->size : 0),
        count(pooling.bags),
        even_size(pooling.bags == 0 ? 0 : length / pooling.bags),
        rows(pooling.rows),
        padding(pooling.padding),
        fault(fault_word) {}

  // Within [0, length], whatever the offsets hold.
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t start_of(std::int64_t bag) const {
    if (offset_count == 0) return bag * even_size;
    return bag < offset_count ? greater<std::int64_t>(0, lesser(offsets.integer(bag), length))
                              : length;
  }

  // kNone beyond the last bag.
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t bag_of(std::int64_t position) const {
    if (count == 0 || position >= start_of(count)) return kNone;
    return partition_point(1, count, [&](std::int64_t bag) { return start_of(bag) <= position; }) -
           1;
  }

  // kNone for padding, and for an index that is out of range.
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t row_of(std::int64_t position) const {
    const std::int64_t row = indices.integer(position);
    return row < 0 || row >= rows || row == padding ? kNone : row;
  }

  // The same, for an index that no kernel has checked yet.
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t checked_row_of(std::int64_t position) const {
    const std::int64_t row = indices.integer(position);
    if (row >= 0 && row < rows) return row == padding ? kNone : row;
    report(FaultKind::index, position);
    return kNone;
  }

  GRIDWARP_DEVICE void check_offset(std::int64_t at) const {
    const std::int64_t offset = offsets.integer(at);
    const bool is_in_order = at == 0 ? offset == 0 : offset >= offsets.integer(at - 1);
    if (!is_in_order || offset > length) report(FaultKind::offset, at);
  }

  // A plain store, which also reaches pinned host memory. Of several faults, any one is kept.
  GRIDWARP_DEVICE void report(FaultKind kind, std::int64_t at) const {
    if (fault != nullptr) *fault = fault_code(kind, at);
  }

  // Without padding.
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t size_of(std::int64_t bag) const {
    return start_of(bag + 1) - start_of(bag) -
           (paddings == nullptr ? 0 : static_cast<std::int64_t>(paddings[bag]));
  }

  List indices;
  List offsets;
  List weights;
  std::int64_t length;
  std::int64_t offset_count;
  std::int64_t count;
  std::int64_t even_size;
  std::int64_t rows;
  std::int64_t padding;
  std::uint32_t* fault;
  unsigned long long* paddings =
      nullptr;  // how many each bag has, if inspect_indices() has counted them
};

// Gives each row of a result a power of two of adjacent threads, which take its columns in turn.
struct RowLanes {
  RowLanes(std::int64_t columns, std::int64_t most)
      : bits(static_cast<int>(std::bit_width(
            static_cast<std::uint64_t>(std::clamp<std::int64_t>(columns, 1, most) - 1)))) {}

  [[nodiscard]] GRIDWARP_PORTABLE int count() const { return 1 << bits; }
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t row(const Thread& thread) const {
    return thread.overall() >> bits;
  }
  [[nodiscard]] GRIDWARP_DEVICE int lane(const Thread& thread) const {
    return thread.index & (count() - 1);
  }

  int bits;
};

}  // namespace gridwarp::GRIDWARP_GPU
