// Pools segments of rows. The running results stay in registers, some columns at a time.
#pragma once

#include "cpu/kernels/bag_wide-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// The rows of a job's terms. Kernels keep this in a variable of their own, which their stores
// cannot alias, so that its fields stay in registers.
template <class Decoder, class Span>
struct TermReader : SpanReader<Decoder, Span> {
  template <class Real>
  HWY_INLINE TermReader(const PoolJob<Real>& job, Span span)
      : SpanReader<Decoder, Span>(job, span),
        rows(job.segments.rows),
        prefetch_end(job.is_cached ? 0 : job.segments.end_term() - kLookahead) {}

  // Calls visit(term, its row) for the terms [first, end), and prefetches later rows.
  template <class Visit>
  HWY_INLINE void for_each(std::int64_t first, std::int64_t end, const Visit& visit) const {
    std::int64_t term = first;
    for (const std::int64_t stop = std::min(end, prefetch_end); term < stop; ++term) {
      this->prefetch(this->at(rows[term + kLookahead]));
      visit(term, this->at(rows[term]));
    }
    for (; term < end; ++term) visit(term, this->at(rows[term]));
  }

  const std::int64_t* rows;
  std::int64_t prefetch_end;
};

// The weighted sum of the terms [first, end). Their biases are the same in all columns, and so are
// summed apart.
template <class Decoder, class Span, class Real>
HWY_INLINE void sum_batch(const TermReader<Decoder, Span>& terms, const Real* weights,
                          std::int64_t first, std::int64_t end, typename Span::Vectors& sums) {
  const typename Span::Tag tag;
  // With few vectors each addition would wait for the last, so two sums take turns.
  constexpr bool kTakesTurns = Span::kVectors <= 2;
  typename Span::Vectors others;
  set_to_zero(sums);
  set_to_zero(others);
  Real biases = 0;
  const auto add = [&](Real weight, const std::byte* row) GRIDWARP_INLINE {
    if constexpr (Decoder::kIsPacked) {
      const auto [scale, bias] = terms.scaling(row);
      biases += weight * bias;
      weight *= scale;
    }
    GRIDWARP_UNROLL
    for (int vector = 0; vector < Span::kVectors; ++vector) {
      const auto sum = hn::MulAdd(hn::Set(tag, weight), terms.load(row, vector), sums[vector]);
      sums[vector] = kTakesTurns ? others[vector] : sum;
      others[vector] = sum;
    }
  };
  // Only a narrow row is quick enough for the test of `weights` in each turn to show.
  if (kTakesTurns && weights == nullptr) {
    terms.for_each(first, end, [&](auto /*term*/, auto row) GRIDWARP_INLINE { add(1, row); });
  } else {
    terms.for_each(first, end, [&](std::int64_t term, const std::byte* row) GRIDWARP_INLINE {
      add(weights != nullptr ? weights[term] : 1, row);
    });
  }
  GRIDWARP_UNROLL
  for (int vector = 0; vector < Span::kVectors; ++vector) {
    if constexpr (kTakesTurns) sums[vector] = sums[vector] + others[vector];
    if constexpr (Decoder::kIsPacked) sums[vector] = sums[vector] + hn::Set(tag, biases);
  }
}

template <class Decoder, class Real, class Span>
HWY_NOINLINE void sum_columns(const PoolJob<Real>& job, Span span, std::int64_t first,
                              std::int64_t end) {
  const typename Span::Tag tag;
  const TermReader<Decoder, Span> terms(job, span);
  const Segments<Real> segments = job.segments;
  using Result = typename Decoder::Result;
  const SpanWriter<Result, Span, Real> writer(job, span);
  const bool may_copy = !Decoder::kIsPacked && segments.weights == nullptr && writer.is_direct();
  const bool is_mean = job.reduction == Reduction::mean;
  for (std::int64_t segment = first; segment < end; ++segment) {
    const std::int64_t start = segments.starts[segment];
    const std::int64_t stop = segments.starts[segment + 1];
    // The bag of a one-hot feature is its row, which then needs no conversion.
    if (may_copy && stop == start + 1) {
      terms.for_each(start, start + 1, [&](auto /*term*/, const std::byte* row) GRIDWARP_INLINE {
        span.copy(reinterpret_cast<const Result*>(row), writer.place_of(segment));
      });
      continue;
    }
    typename Span::Vectors sums;
    Real earlier[Span::kMost];  // in memory, since most segments have only one batch
    for (std::int64_t batch = start;; batch += kBatchTerms) {
      sum_batch(terms, segments.weights, batch, std::min(batch + kBatchTerms, stop), sums);
      if (batch != start) {
        GRIDWARP_UNROLL
        for (int vector = 0; vector < Span::kVectors; ++vector)
          sums[vector] = hn::LoadU(tag, earlier + span.start_of(vector)) + sums[vector];
      }
      if (batch + kBatchTerms >= stop) break;
      span.store(sums, earlier);
    }
    if (is_mean && stop > start) {
      GRIDWARP_UNROLL
      for (auto& sum : sums) sum = sum / hn::Set(tag, static_cast<Real>(stop - start));
    }
    writer.write(segment, sums);
  }
}

template <class Real>
HWY_INLINE std::int64_t seed_of(const PoolJob<Real>& job, std::int64_t segment) {
  return job.seed != nullptr ? *job.seed : job.segments.rows[job.segments.starts[segment]];
}

template <class Decoder, bool kWinners, class Real, class Span>
HWY_NOINLINE void max_columns(const PoolJob<Real>& job, Span span, std::int64_t first,
                              std::int64_t end) {
  const typename Span::Tag tag;
  const TermReader<Decoder, Span> terms(job, span);
  const SpanWriter<typename Decoder::Result, Span, Real> writer(job, span);
  for (std::int64_t segment = first; segment < end; ++segment) {
    const bool is_empty = job.segments.size_of(segment) == 0;
    const std::int64_t seed = is_empty ? 0 : seed_of(job, segment);
    const std::int64_t start = job.segments.starts[segment];
    typename Span::Vectors best;
    is_empty ? set_to_zero(best) : terms.read(terms.at(seed), best);
    typename Span::Vectors place;  // of the winner in the segment, which Real holds exactly
    GRIDWARP_UNROLL
    for (auto& each : place) each = hn::Set(tag, -1);
    auto current = hn::Zero(tag);
    const auto compare = [&](std::int64_t /*term*/, const std::byte* row) GRIDWARP_INLINE {
      typename Span::Vectors values;
      terms.read(row, values);
      GRIDWARP_UNROLL
      for (int vector = 0; vector < Span::kVectors; ++vector) {
        const auto wins = values[vector] > best[vector];
        best[vector] = hn::IfThenElse(wins, values[vector], best[vector]);
        if constexpr (kWinners) place[vector] = hn::IfThenElse(wins, current, place[vector]);
      }
      current = current + hn::Set(tag, 1);
    };
    terms.for_each(start, job.segments.starts[segment + 1], compare);
    if (job.target.data != nullptr) writer.write(segment, best);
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
  alignas(kCacheLine) Real best[kBlockColumns];
  alignas(kCacheLine) Real values[kBlockColumns];
  std::int64_t winners[kBlockColumns];
  const bool is_empty = job.segments.size_of(segment) == 0;
  std::fill_n(best, count, 0);
  std::fill_n(winners, count, is_empty ? 0 : seed_of(job, segment));
  if (!is_empty) read_columns(job, winners[0], first, best, count);
  for (auto term = job.segments.starts[segment]; term < job.segments.starts[segment + 1]; ++term) {
    const std::int64_t row = job.segments.rows[term];
    read_columns(job, row, first, values, count);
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
  alignas(kCacheLine) Real totals[kBlockColumns];
  alignas(kCacheLine) Real sums[kBlockColumns];
  alignas(kCacheLine) Real values[kBlockColumns];
  const Segments<Real>& segments = job.segments;
  const std::int64_t stop = segments.starts[segment + 1];
  std::fill_n(totals, count, 0);
  for (std::int64_t batch = segments.starts[segment]; batch < stop; batch += kBatchTerms) {
    std::fill_n(sums, count, 0);
    for (std::int64_t term = batch; term < std::min(batch + kBatchTerms, stop); ++term) {
      const Real weight = segments.weights != nullptr ? segments.weights[term] : 1;
      read_columns(job, segments.rows[term], first, values, count);
      if (job.reduction == Reduction::sum_where_won) {
        if (weight == 0) continue;
        const std::int64_t* const won_by = job.won_by + segments.rows[term] * job.columns + first;
        const std::int64_t key = job.keys[segment];
        for (int column = 0; column < count; ++column)
          sums[column] += won_by[column] == key ? values[column] : 0;
      } else {
        for (int column = 0; column < count; ++column) sums[column] += weight * values[column];
      }
    }
    for (int column = 0; column < count; ++column) totals[column] += sums[column];
  }
  if (const auto size = segments.size_of(segment); job.reduction == Reduction::mean && size > 1) {
    for (int column = 0; column < count; ++column) totals[column] /= static_cast<Real>(size);
  }
  move_columns<Flow::to_array>(job.target, job.target_row(segment), first, totals, count);
}

template <class Real>
void pool(const PoolJob<Real>& job, std::int64_t first, std::int64_t end) {
  if (job.source.column_stride != 1 || job.reduction == Reduction::sum_where_won) {
    const auto pool_copied = job.reduction == Reduction::max ? max_copied<Real> : sum_copied<Real>;
    for (std::int64_t segment = first; segment < end; ++segment) {
      for_each_block(job.columns, [&](std::int64_t column, int count) {
        pool_copied(job, segment, column, count);
      });
    }
    return;
  }
  visit_decoder(job, [&](auto decoder) {
    using Decoder = decltype(decoder);
    if (job.reduction != Reduction::max) {
      constexpr int kSumVectors = 8;
      if constexpr (!Decoder::kIsPacked) {
        // Two passes over the rows still cost less than sums in memory. So do short segments.
        if (job.columns > 2 * kSumVectors * kLanes<Real> &&
            job.segments.terms() >= 4 * job.segments.count)
          return sum_wide<typename Decoder::Result>(job, first, end);
      }
      for_each_columns<Real, kSumVectors>(
          job.columns, [&](auto span) { sum_columns<Decoder>(job, span, first, end); });
      return;
    }
    for_each_columns<Real, 4>(job.columns, [&](auto span) {
      job.winners != nullptr ? max_columns<Decoder, true>(job, span, first, end)
                             : max_columns<Decoder, false>(job, span, first, end);
    });
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
