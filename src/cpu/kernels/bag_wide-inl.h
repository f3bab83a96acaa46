// Sums rows that are too wide for the registers. Taking them some columns at a time would come back
// to each row's memory again and again. So the sums stay in the L1 cache instead, and a few whole
// rows at a time stream past them.
#pragma once

#include "cpu/kernels/bag_decoders-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

constexpr int kWideBlock = 1024;  // columns
constexpr int kWideTerms = 8;     // that share one load and one store of the sums

template <class T, class Real>
class WideSums {
 public:
  // `count` is at least a vector.
  HWY_INLINE WideSums(const PoolJob<Real>& job, std::int64_t first_column, int count)
      : table_(reinterpret_cast<const T*>(job.source.data) + first_column),
        stride_(job.source.row_stride),
        segments_(job.segments),
        count_(count) {}

  // Leaves the sum of the terms [first, end) in `sums`.
  HWY_INLINE void sum(std::int64_t first, std::int64_t end, Real* sums) const {
    std::fill_n(sums, count_ + kLanes<Real>, 0);
    for (; first + kWideTerms <= end; first += kWideTerms) add<kWideTerms>(first, sums);
    for (; first + 3 <= end; first += 3) add<3>(first, sums);
    for (; first < end; ++first) add<1>(first, sums);
    // The last vector overlaps the one before, and so has been summed apart.
    store(load(sums + count_), sums + count_ - kLanes<Real>);
  }

 private:
  template <int kTerms>
  HWY_INLINE void add(std::int64_t first, Real* sums) const {
    const Full<Real> tag;
    const T* rows[kTerms];
    std::uintptr_t later[kTerms];
    Vec<Real> weights[kTerms];
    GRIDWARP_UNROLL
    for (int at = 0; at < kTerms; ++at) {
      const std::int64_t term = first + at;
      const std::int64_t ahead = std::min(term + kLookahead, segments_.end_term() - 1);
      rows[at] = table_ + segments_.rows[term] * stride_;
      later[at] = reinterpret_cast<std::uintptr_t>(table_ + segments_.rows[ahead] * stride_);
      weights[at] = hn::Set(tag, segments_.weights != nullptr ? segments_.weights[term] : 1);
    }
    const auto add_vector = [&](std::int64_t column, Real* to) GRIDWARP_INLINE {
      auto sum = load(to);
      GRIDWARP_UNROLL
      for (int at = 0; at < kTerms; ++at)
        sum = hn::MulAdd(weights[at], load_widened(tag, rows[at] + column), sum);
      store(sum, to);
    };
    const auto prefetch_column = [&](std::int64_t column) GRIDWARP_INLINE {
      GRIDWARP_UNROLL
      for (const std::uintptr_t row : later) prefetch(row + column * sizeof(T));
    };

    constexpr int kPerLine = kCacheLine / sizeof(T);
    std::int64_t column = 0;
    for (; column + kPerLine <= count_; column += kPerLine) {
      prefetch_column(column);
      GRIDWARP_UNROLL
      for (int at = 0; at < kPerLine; at += kLanes<Real>)
        add_vector(column + at, sums + column + at);
    }
    if (column < count_) prefetch_column(column);
    prefetch_column(count_ - 1);
    for (; column + kLanes<Real> < count_; column += kLanes<Real>)
      add_vector(column, sums + column);
    add_vector(count_ - kLanes<Real>, sums + count_);
  }

  const T* table_;
  std::int64_t stride_;
  Segments<Real> segments_;
  int count_;
};

template <class T, class Real>
HWY_NOINLINE void sum_wide(const PoolJob<Real>& job, std::int64_t first, std::int64_t end) {
  alignas(kCacheLine) Real totals[kWideBlock + kLanes<Real>];
  alignas(kCacheLine) Real sums[kWideBlock + kLanes<Real>];
  for (std::int64_t done = 0; done < job.columns; done += kWideBlock) {
    const std::int64_t column = std::min(done, job.columns - kLanes<Real>);
    const auto count = static_cast<int>(std::min<std::int64_t>(kWideBlock, job.columns - column));
    const WideSums<T, Real> terms(job, column, count);
    for (std::int64_t segment = first; segment < end; ++segment) {
      const std::int64_t start = job.segments.starts[segment];
      const std::int64_t stop = job.segments.starts[segment + 1];
      terms.sum(start, std::min(start + kBatchTerms, stop), totals);
      for (std::int64_t batch = start + kBatchTerms; batch < stop; batch += kBatchTerms) {
        terms.sum(batch, std::min(batch + kBatchTerms, stop), sums);
        for (int at = 0; at < count; ++at) totals[at] += sums[at];
      }
      if (job.reduction == Reduction::mean && stop - start > 1) {
        for (int at = 0; at < count; ++at) totals[at] /= static_cast<Real>(stop - start);
      }
      move_columns<Flow::to_array>(job.target, job.target_row(segment), column, totals, count);
    }
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
