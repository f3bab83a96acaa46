// What the bag kernels share: reading rows of any floating type, and writing results.
#pragma once

#include "cpu/kernels/rows-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// How many terms ahead a row is prefetched.
constexpr std::int64_t kLookahead = 16;

// Terms are summed in batches of this many, and then the batches. Equal terms, which are common,
// would otherwise round the same way every time and drift.
constexpr std::int64_t kBatchTerms = 32;

// Calls visit(T{}) for a type that is summed in Real.
template <class Real, class Visit>
HWY_INLINE void visit_table_type(DType dtype, const Visit& visit) {
  visit_floating(dtype, [&](auto type) {
    if constexpr (std::is_same_v<decltype(type), double> == std::is_same_v<Real, double>)
      visit(type);
  });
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

// Unless they start a line, the bytes may reach into one more.
HWY_INLINE void prefetch_bytes(const std::byte* first, std::int64_t bytes,
                               bool starts_line = false) {
  const auto address = reinterpret_cast<std::uintptr_t>(first);
  prefetch_lines(address, bytes);
  if (!starts_line) prefetch(address + bytes - 1);
}

constexpr int kBlockColumns = 256;

// Covers a row with blocks that fit a buffer of kBlockColumns, and calls visit(first, count).
template <class Visit>
HWY_INLINE void for_each_block(std::int64_t columns, const Visit& visit) {
  for (std::int64_t first = 0; first < columns; first += kBlockColumns)
    visit(first, static_cast<int>(std::min<std::int64_t>(kBlockColumns, columns - first)));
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

  template <class T>
  HWY_INLINE void copy(const T* from, T* to) const {
    std::memcpy(to, from, (kCount - 1) * kWidth * sizeof(T));
    std::memcpy(to + count - kWidth, from + count - kWidth, kWidth * sizeof(T));
  }
};

// Stores a Span of each segment's result, in a target of any type and strides. It is quick for
// adjacent columns of type Likely.
template <class Likely, class Span, class Real>
class SpanWriter {
 public:
  HWY_INLINE SpanWriter(const PoolJob<Real>& job, Span span)
      : target_(job.target),
        span_(span),
        keys_(job.keyed_rows != 0 ? job.keys : nullptr),
        stride_(target_.row_stride) {
    if (kNarrowsVectors<Likely> && target_.data != nullptr && target_.dtype == kDTypeOf<Likely> &&
        target_.column_stride == 1) {
      first_ = reinterpret_cast<Likely*>(target_.data) + span.first;
      // The processor prefetches by itself only what is written in order.
      if (keys_ != nullptr || stride_ != job.columns)
        prefetch_end_ = job.segments.count - kLookahead;
    }
  }

  [[nodiscard]] HWY_INLINE bool is_direct() const { return first_ != nullptr; }

  // Where the span of a segment goes, if is_direct(). This also prefetches a later one's place.
  [[nodiscard]] HWY_INLINE Likely* place_of(std::int64_t segment) const {
    if (segment < prefetch_end_) {
      prefetch_bytes(reinterpret_cast<std::byte*>(first_ + row_of(segment + kLookahead) * stride_),
                     Span::kMost * sizeof(Likely));
    }
    return first_ + row_of(segment) * stride_;
  }

  HWY_INLINE void write(std::int64_t segment, const typename Span::Vectors& vectors) const {
    if constexpr (kNarrowsVectors<Likely>) {
      if (HWY_LIKELY(is_direct())) return span_.store(vectors, place_of(segment));
    }
    Real values[Span::kMost];
    span_.store(vectors, values);
    move_columns<Flow::to_array>(target_, row_of(segment), span_.first, values, span_.count);
  }

 private:
  [[nodiscard]] HWY_INLINE std::int64_t row_of(std::int64_t segment) const {
    return keys_ != nullptr ? keys_[segment] : segment;
  }

  const Matrix& target_;
  Span span_;
  const std::int64_t* keys_;
  std::int64_t stride_;
  Likely* first_ = nullptr;  // null unless the target is as expected
  std::int64_t prefetch_end_ = 0;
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
