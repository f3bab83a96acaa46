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

// Whether store_narrowed() takes the type.
template <class T>
constexpr bool kNarrowsVectors = !std::is_same_v<T, Float16> || kHasHalfInstructions;

template <class Tag, class T>
HWY_INLINE void store_narrowed(hn::Vec<Tag> value, Tag tag, T* to) {
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    hn::StoreU(value, tag, to);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    // As detail::narrow_to_bfloat() does it.
    const hn::RebindToUnsigned<Tag> words;
    const hn::Rebind<std::uint16_t, Tag> halves;
    const auto bits = hn::BitCast(words, value);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value)), hn::Set(words, 0x7FC0),
                       hn::ShiftRight<16>(bits + hn::Set(words, 0x7FFF) + is_odd));
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<Tag>(), rounded)), halves,
               reinterpret_cast<std::uint16_t*>(to));
  } else {
    const hn::Rebind<hwy::float16_t, Tag> halves;
    hn::StoreU(hn::DemoteTo(halves, value), halves, reinterpret_cast<hwy::float16_t*>(to));
  }
}

// Prefetches the lines that start within `most` bytes, and the one that ends `bytes`. The first
// lets the loop unroll where it is a constant.
HWY_INLINE void prefetch_bytes(const std::byte* first, std::int64_t most, std::int64_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(first);
  GRIDWARP_UNROLL
  for (std::int64_t at = 0; at < most; at += kCacheLine) prefetch(address + at);
  prefetch(address + bytes - 1);
}

// Covers a row with blocks that fit a buffer of kBlockPoints, and calls visit(first, count).
template <class Visit>
HWY_INLINE void for_each_block(std::int64_t columns, const Visit& visit) {
  for (std::int64_t first = 0; first < columns; first += kBlockPoints)
    visit(first, static_cast<int>(std::min<std::int64_t>(kBlockPoints, columns - first)));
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

  template <class T>
  HWY_INLINE void store(const Vectors& vectors, T* to) const {
    GRIDWARP_UNROLL
    for (int vector = 0; vector < kCount; ++vector)
      store_narrowed(vectors[vector], Tag(), to + start_of(vector));
  }

  // Takes a target of any type and strides. Likely is the type that it most likely has.
  template <class Likely>
  HWY_INLINE void write(const Vectors& vectors, const Matrix& target, std::int64_t row) const {
    if constexpr (kNarrowsVectors<Likely>) {
      if (target.dtype == kDTypeOf<Likely> && target.column_stride == 1) {
        store(vectors, reinterpret_cast<Likely*>(target.data) + row * target.row_stride + first);
        return;
      }
    }
    Real values[kMost];
    store(vectors, values);
    move_columns<Flow::to_array>(target, row, first, values, count);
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
