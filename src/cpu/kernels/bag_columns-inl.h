// What the bag kernels share: reading rows of any floating type, and writing results.
#pragma once

#include "cpu/kernels/rows-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// How many terms ahead a row is prefetched.
constexpr std::int64_t kLookahead = 16;

// Calls visit(T{}) for a type that is summed in Real.
template <class Real, class Visit>
HWY_INLINE void visit_table_type(DType dtype, const Visit& visit) {
  visit_floating(dtype, [&](auto type) {
    if constexpr (std::is_same_v<decltype(type), double> == std::is_same_v<Real, double>)
      visit(type);
  });
}

template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const T* from) {
  using Real = hn::TFromD<Tag>;
  if constexpr (std::is_same_v<T, Real>) {
    return hn::LoadU(tag, from);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits =
        hn::LoadU(hn::Rebind<std::uint16_t, Tag>(), reinterpret_cast<const std::uint16_t*>(from));
    return hn::BitCast(tag,
                       hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<std::uint32_t, Tag>(), bits)));
  } else if constexpr (kHasHalfInstructions) {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<hwy::float16_t, Tag>(),
                                        reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    Real values[hn::MaxLanes(Tag())];
    for (std::size_t lane = 0; lane < std::size(values); ++lane)
      values[lane] = widen<Real>(from[lane]);
    return hn::LoadU(tag, values);
  }
}

// `most` is at least `count`, and lets the loop unroll where it is a constant.
template <class T>
HWY_INLINE void prefetch_columns(const T* first, int most, int count) {
  constexpr int kPerLine = kCacheLine / sizeof(T);
  const auto address = reinterpret_cast<std::uintptr_t>(first);
  GRIDWARP_UNROLL
  for (int column = 0; column < most; column += kPerLine) prefetch(address + column * sizeof(T));
  if (address % kCacheLine != 0) prefetch(address + count * sizeof(T) - 1);
}

// Moves `count` columns of one row of a matrix, of any strides, to or from `values`.
template <Flow kFlow, class Real>
HWY_INLINE void move_columns(const Matrix& matrix, std::int64_t row, std::int64_t column,
                             Real* values, int count) {
  visit_table_type<Real>(matrix.dtype, [&](auto type) {
    move_line<kFlow>(reinterpret_cast<decltype(type)*>(matrix.at(row, column)),
                     matrix.column_stride, values, count);
  });
}

// Some adjacent columns, as kCount vectors. The last may overlap the one before.
template <class Real, int kWidth, int kCount>
struct Columns {
  using Tag = hn::CappedTag<Real, kWidth>;
  using Vectors = hn::Vec<Tag>[kCount];
  static constexpr int kVectors = kCount;
  static constexpr int kMost = kWidth * kCount;

  std::int64_t first;
  int count;

  [[nodiscard]] HWY_INLINE int start_of(int vector) const {
    return vector == kCount - 1 ? count - kWidth : vector * kWidth;
  }

  HWY_INLINE void store(const Vectors& vectors, Real* to) const {
    GRIDWARP_UNROLL
    for (int vector = 0; vector < kCount; ++vector)
      hn::StoreU(vectors[vector], Tag(), to + start_of(vector));
  }

  HWY_INLINE void write(const Vectors& vectors, const Matrix& target, std::int64_t row) const {
    if (target.dtype == kDTypeOf<Real> && target.column_stride == 1) {
      store(vectors, reinterpret_cast<Real*>(target.at(row, first)));
    } else {
      Real values[kMost];
      store(vectors, values);
      move_columns<Flow::to_array>(target, row, first, values, count);
    }
  }
};

// Calls visit(Columns) with the smallest shape that holds `count` columns.
template <class Real, int kWidth, int kCount, class Visit>
HWY_INLINE void visit_columns(std::int64_t first, int count, const Visit& visit) {
  if constexpr (kCount > 1) {
    if (count <= kWidth * (kCount - 1))
      return visit_columns<Real, kWidth, kCount - 1>(first, count, visit);
  } else if constexpr (kWidth > 1) {
    if (count < kWidth) return visit_columns<Real, kWidth / 2, 2>(first, count, visit);
  }
  visit(Columns<Real, kWidth, kCount>{first, count});
}

// Covers a row with as few Columns of at most kMostVectors vectors as will do.
template <class Real, int kMostVectors, class Visit>
HWY_INLINE void for_each_columns(std::int64_t columns, const Visit& visit) {
  constexpr int kMost = kMostVectors * kLanes<Real>;
  for (std::int64_t first = 0; first < columns; first += kMost) {
    const auto count = static_cast<int>(std::min<std::int64_t>(kMost, columns - first));
    visit_columns<Real, kLanes<Real>, kMostVectors>(first, count, visit);
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
