// The formats of a table. Each has a decoder, which reads vectors from a row of adjacent columns.
#pragma once

#include "cpu/kernels/bag_columns-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class T>
struct FloatDecoder {
  using Result = T;  // what a call on this table alone writes
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr bool kIsPacked = false;

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> load(Tag tag, const std::byte* row, int column) {
    return load_widened(tag, reinterpret_cast<const T*>(row) + column);
  }
};

// load() gives the codes. core/packed.h has the layout.
template <int kCodeBits>
struct PackedDecoder {
  using Result = float;
  using Trailer = typename PackedRow<kCodeBits>::Trailer;
  static constexpr int kBits = kCodeBits;
  static constexpr bool kIsPacked = true;

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> load(Tag tag, const std::byte* row, int column) {
    constexpr std::size_t kWidth = hn::MaxLanes(Tag());
    const hn::RebindToSigned<Tag> integers;
    if constexpr (kBits == 8) {
      const auto* const codes = reinterpret_cast<const std::uint8_t*>(row) + column;
      return hn::ConvertTo(
          tag, hn::PromoteTo(integers, hn::LoadU(hn::Rebind<std::uint8_t, Tag>(), codes)));
    } else if constexpr (kWidth == 1) {
      const int code = (std::to_integer<int>(row[column / 2]) >> (column % 2 * 4)) & 15;
      return hn::Set(tag, static_cast<float>(code));
    } else if constexpr (kWidth > 8) {
      const hn::Half<Tag> half;
      return Combine(tag, load(half, row, column + kWidth / 2), load(half, row, column));
    } else {
      // Every lane gets the word that holds all of the codes, and shifts its own to the bottom.
      // The column is even, as a row's count and a vector's are.
      std::uint32_t word = 0;
      std::memcpy(&word, row + (column >> 1), kWidth / 2);
      const hn::RebindToUnsigned<Tag> words;
      const auto shifted = hn::Set(words, word) >> hn::ShiftLeft<2>(hn::Iota(words, 0));
      return hn::ConvertTo(tag, hn::BitCast(integers, hn::And(shifted, hn::Set(words, 15))));
    }
  }

  static HWY_INLINE Scaling scaling(const std::byte* trailer) {
    Trailer numbers;
    std::memcpy(&numbers, trailer, sizeof(numbers));
    if constexpr (kBits == 4 && kHasHalfInstructions) {
      const hn::CappedTag<float, 2> pair;
      float values[2];
      hn::StoreU(load_widened(pair, numbers.data()), pair, values);
      return {values[0], values[1]};
    } else {
      return {widen<float>(numbers[0]), widen<float>(numbers[1])};
    }
  }
};

// Calls visit(Decoder()) with the one for the job's source.
template <class Real, class Visit>
HWY_INLINE void visit_decoder(const PoolJob<Real>& job, const Visit& visit) {
  if constexpr (std::is_same_v<Real, float>) {
    if (job.bits != 0)
      return visit_bits(job.bits, [&](auto bits) { visit(PackedDecoder<bits>()); });
  }
  visit_table_type<Real>(job.source.dtype,
                         [&](auto type) { visit(FloatDecoder<decltype(type)>()); });
}

// Some columns, a Span, of each row of a job's source.
template <class Decoder, class Span>
class SpanReader {
 public:
  using Tag = typename Span::Tag;

  template <class Real>
  HWY_INLINE SpanReader(const PoolJob<Real>& job, Span span)
      : span_(span),
        first_(job.source.data + bytes_of(span.first)),
        stride_(job.source.row_stride * job.source.element_size),
        to_trailer_(bytes_of(job.columns - span.first)),
        starts_line_((reinterpret_cast<std::uintptr_t>(first_) | stride_) % kCacheLine == 0) {}

  // Where the span starts in a row. The other functions take that.
  [[nodiscard]] HWY_INLINE const std::byte* at(std::int64_t row) const {
    return first_ + row * stride_;
  }

  HWY_INLINE void prefetch(const std::byte* row) const {
    constexpr int kTrailer = Decoder::kIsPacked ? trailer_bytes(Decoder::kBits) : 0;
    prefetch_bytes(row, bytes_of(Span::kMost) + kTrailer, starts_line_);
    if (Decoder::kIsPacked && to_trailer_ > bytes_of(Span::kMost))
      prefetch_bytes(row + to_trailer_, kTrailer);
  }

  // The values of a floating table, or the codes of a packed one.
  [[nodiscard]] HWY_INLINE hn::Vec<Tag> load(const std::byte* row, int vector) const {
    return Decoder::load(Tag(), row, span_.start_of(vector));
  }

  [[nodiscard]] HWY_INLINE Scaling scaling(const std::byte* row) const {
    return Decoder::scaling(row + to_trailer_);
  }

  HWY_INLINE void read(const std::byte* row, typename Span::Vectors& values) const {
    GRIDWARP_UNROLL
    for (int vector = 0; vector < Span::kVectors; ++vector) values[vector] = load(row, vector);
    if constexpr (Decoder::kIsPacked) {
      const auto [scale, bias] = scaling(row);
      GRIDWARP_UNROLL
      for (auto& value : values)
        value = hn::MulAdd(value, hn::Set(Tag(), scale), hn::Set(Tag(), bias));
    }
  }

 private:
  static constexpr std::int64_t bytes_of(std::int64_t columns) {
    return columns * Decoder::kBits / 8;
  }

  Span span_;
  const std::byte* first_;
  std::int64_t stride_;
  std::int64_t to_trailer_;
  bool starts_line_;  // in every row
};

// Copies some columns of a row of the job's source, in any format and with any strides.
template <class Real>
HWY_INLINE void read_columns(const PoolJob<Real>& job, std::int64_t row, std::int64_t first,
                             Real* values, int count) {
  const Matrix& source = job.source;
  if (job.bits == 0) return move_columns<Flow::to_rows>(source, row, first, values, count);
  visit_bits(job.bits, [&](auto bits) {
    PackedRow<bits>{source.at(row, 0), source.column_stride, job.columns}.decode(first, count,
                                                                                 values);
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
