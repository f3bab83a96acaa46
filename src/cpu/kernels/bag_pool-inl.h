// Pools segments of rows. The running results stay in registers, some columns at a time.
#pragma once

#include "cpu/kernels/bag_columns-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Terms are summed in batches of this many, and then the batches. Equal terms, which are common,
// would otherwise round the same way every time and drift.
constexpr std::int64_t kBatchTerms = 32;

// Calls visit(term, columns of its row) for the terms [first, end), and prefetches later rows.
template <class T, class Real, class Span, class Visit>
HWY_INLINE void for_each_term(const PoolJob<Real>& job, Span span, std::int64_t first,
                              std::int64_t end, const Visit& visit) {
  const T* const table = reinterpret_cast<const T*>(job.source.data) + span.first;
  const std::int64_t stride = job.source.row_stride;
  const std::int64_t* const rows = job.segments.rows;
  const std::int64_t with_later =
      job.is_cached ? first : std::min(end, job.segments.terms() - kLookahead);
  std::int64_t term = first;
  for (; term < with_later; ++term) {
    prefetch_columns(table + rows[term + kLookahead] * stride, Span::kMost, span.count);
    visit(term, table + rows[term] * stride);
  }
  for (; term < end; ++term) visit(term, table + rows[term] * stride);
}

template <class T, class Real, class Span>
HWY_NOINLINE void sum_columns(const PoolJob<Real>& job, Span span, std::int64_t first,
                              std::int64_t end) {
  const typename Span::Tag tag;
  // A single 1, and a mask of 0 on the index, stand in for absent weights.
  static constexpr Real kOne = 1;
  const Real* const weights = job.segments.weights != nullptr ? job.segments.weights : &kOne;
  const std::int64_t weight_mask = job.segments.weights != nullptr ? -1 : 0;
  for (std::int64_t segment = first; segment < end; ++segment) {
    const std::int64_t stop = job.segments.starts[segment + 1];
    typename Span::Vectors totals;
    set_to_zero(totals);
    for (std::int64_t batch = job.segments.starts[segment]; batch < stop; batch += kBatchTerms) {
      typename Span::Vectors sums;
      set_to_zero(sums);
      const auto add = [&](std::int64_t term, const T* row) GRIDWARP_INLINE {
        const auto weight = hn::Set(tag, weights[term & weight_mask]);
        GRIDWARP_UNROLL
        for (int vector = 0; vector < Span::kVectors; ++vector) {
          sums[vector] =
              hn::MulAdd(weight, load_widened(tag, row + span.start_of(vector)), sums[vector]);
        }
      };
      for_each_term<T>(job, span, batch, std::min(batch + kBatchTerms, stop), add);
      GRIDWARP_UNROLL
      for (int vector = 0; vector < Span::kVectors; ++vector)
        totals[vector] = totals[vector] + sums[vector];
    }
    if (const auto size = job.segments.size_of(segment);
        job.reduction == Reduction::mean && size > 1) {
      GRIDWARP_UNROLL
      for (auto& total : totals) total = total / hn::Set(tag, static_cast<Real>(size));
    }
    span.write(totals, job.target, segment);
  }
}

template <class Real>
HWY_INLINE std::int64_t seed_of(const PoolJob<Real>& job, std::int64_t segment) {
  return job.seed != nullptr ? *job.seed : job.segments.rows[job.segments.starts[segment]];
}

template <class T, bool kWinners, class Real, class Span>
HWY_NOINLINE void max_columns(const PoolJob<Real>& job, Span span, std::int64_t first,
                              std::int64_t end) {
  const typename Span::Tag tag;
  for (std::int64_t segment = first; segment < end; ++segment) {
    const bool is_empty = job.segments.size_of(segment) == 0;
    const std::int64_t seed = is_empty ? 0 : seed_of(job, segment);
    const std::int64_t start = job.segments.starts[segment];
    typename Span::Vectors best;
    typename Span::Vectors place;  // of the winner in the segment, which Real holds exactly
    GRIDWARP_UNROLL
    for (int vector = 0; vector < Span::kVectors; ++vector) {
      const std::int64_t column = span.first + span.start_of(vector);
      best[vector] =
          is_empty ? hn::Zero(tag)
                   : load_widened(tag, reinterpret_cast<const T*>(job.source.at(seed, column)));
      place[vector] = hn::Set(tag, -1);
    }
    auto current = hn::Zero(tag);
    for_each_term<T>(job, span, start, job.segments.starts[segment + 1],
                     [&](std::int64_t /*term*/, const T* row) GRIDWARP_INLINE {
                       GRIDWARP_UNROLL
                       for (int vector = 0; vector < Span::kVectors; ++vector) {
                         const auto value = load_widened(tag, row + span.start_of(vector));
                         const auto wins = value > best[vector];
                         best[vector] = hn::IfThenElse(wins, value, best[vector]);
                         if constexpr (kWinners)
                           place[vector] = hn::IfThenElse(wins, current, place[vector]);
                       }
                       current = current + hn::Set(tag, 1);
                     });
    if (job.target.data != nullptr) span.write(best, job.target, segment);
    if constexpr (kWinners) {
      Real places[Span::kMost];
      span.store(place, places);
      std::int64_t* const winners = job.winners + segment * job.columns + span.first;
      for (int column = 0; column < span.count; ++column) {
        winners[column] =
            places[column] < 0 ? seed : job.segments.rows[start + static_cast<int>(places[column])];
      }
    }
  }
}

// The next two take any strides, by way of a copy of some columns of each row.
template <class Real>
void max_copied(const PoolJob<Real>& job, std::int64_t segment, std::int64_t first, int count) {
  alignas(kCacheLine) Real best[kBlockPoints];
  alignas(kCacheLine) Real values[kBlockPoints];
  std::int64_t winners[kBlockPoints];
  const bool is_empty = job.segments.size_of(segment) == 0;
  std::fill_n(best, count, 0);
  std::fill_n(winners, count, is_empty ? 0 : seed_of(job, segment));
  if (!is_empty) move_columns<Flow::to_rows>(job.source, winners[0], first, best, count);
  for (auto term = job.segments.starts[segment]; term < job.segments.starts[segment + 1]; ++term) {
    const std::int64_t row = job.segments.rows[term];
    move_columns<Flow::to_rows>(job.source, row, first, values, count);
    for (int column = 0; column < count; ++column) {
      const bool wins = values[column] > best[column];
      best[column] = wins ? values[column] : best[column];
      winners[column] = wins ? row : winners[column];
    }
  }
  if (job.winners != nullptr)
    std::copy_n(winners, count, job.winners + segment * job.columns + first);
  if (job.target.data != nullptr)
    move_columns<Flow::to_array>(job.target, segment, first, best, count);
}

template <class Real>
void sum_copied(const PoolJob<Real>& job, std::int64_t segment, std::int64_t first, int count) {
  alignas(kCacheLine) Real totals[kBlockPoints];
  alignas(kCacheLine) Real sums[kBlockPoints];
  alignas(kCacheLine) Real values[kBlockPoints];
  const Segments<Real>& segments = job.segments;
  const std::int64_t stop = segments.starts[segment + 1];
  std::fill_n(totals, count, 0);
  for (std::int64_t batch = segments.starts[segment]; batch < stop; batch += kBatchTerms) {
    std::fill_n(sums, count, 0);
    for (std::int64_t term = batch; term < std::min(batch + kBatchTerms, stop); ++term) {
      move_columns<Flow::to_rows>(job.source, segments.rows[term], first, values, count);
      if (job.reduction == Reduction::sum_where_won) {
        const std::int64_t* const won_by = job.won_by + segments.rows[term] * job.columns + first;
        const std::int64_t key = job.key_of(segment);
        for (int column = 0; column < count; ++column)
          sums[column] += won_by[column] == key ? values[column] : 0;
      } else {
        const Real weight = segments.weights != nullptr ? segments.weights[term] : 1;
        for (int column = 0; column < count; ++column) sums[column] += weight * values[column];
      }
    }
    for (int column = 0; column < count; ++column) totals[column] += sums[column];
  }
  if (const auto size = segments.size_of(segment); job.reduction == Reduction::mean && size > 1) {
    for (int column = 0; column < count; ++column) totals[column] /= static_cast<Real>(size);
  }
  move_columns<Flow::to_array>(job.target, segment, first, totals, count);
}

template <class Real>
void pool(const PoolJob<Real>& job, std::int64_t first, std::int64_t end) {
  if (job.source.column_stride != 1 || job.reduction == Reduction::sum_where_won) {
    for (std::int64_t segment = first; segment < end; ++segment) {
      for (std::int64_t column = 0; column < job.columns; column += kBlockPoints) {
        (job.reduction == Reduction::max
             ? max_copied<Real>
             : sum_copied<Real>)(job, segment, column,
                                 static_cast<int>(
                                     std::min<std::int64_t>(kBlockPoints, job.columns - column)));
      }
    }
    return;
  }
  visit_table_type<Real>(job.source.dtype, [&](auto type) {
    using T = decltype(type);
    if (job.reduction != Reduction::max) {
      for_each_columns<Real, 8>(job.columns,
                                [&](auto span) { sum_columns<T>(job, span, first, end); });
      return;
    }
    for_each_columns<Real, 4>(job.columns, [&](auto span) {
      job.winners != nullptr ? max_columns<T, true>(job, span, first, end)
                             : max_columns<T, false>(job, span, first, end);
    });
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
