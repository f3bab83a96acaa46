#include "cpu/bags/pool.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/element.h"

namespace gridwarp::cpu {
namespace {

// Gradients are pooled this many numbers at a time, so that the update finds them in the L1 cache.
constexpr std::int64_t kGradientRoom = 2048;

// A job's work is laid out row by row of its results. A row counts as one more than its terms.
template <class Real>
std::int64_t rows_of(const PoolJob<Real>& job) {
  return job.keyed_rows != 0 ? job.keyed_rows : job.segments.count;
}

struct Mark {
  std::int64_t segment;
  std::int64_t row;
};

// The first segment and the first row at or after that much of the job's work.
template <class Real>
Mark mark_after(const PoolJob<Real>& job, std::int64_t work) {
  const Segments<Real>& segments = job.segments;
  const std::int64_t* const starts = segments.starts;
  const std::int64_t goal = segments.first_term() + divide_up(work, work_per_term(job.columns));
  const auto is_before = [&](const std::int64_t& start) {
    return start + job.target_row(&start - starts) < goal;
  };
  const auto segment = std::partition_point(starts, starts + segments.count, is_before) - starts;
  const std::int64_t first_row = segment == 0 ? 0 : job.target_row(segment - 1) + 1;
  return {segment, std::max(goal - starts[segment], first_row)};
}

void clear_rows(const Matrix& matrix, std::int64_t first, std::int64_t end, std::int64_t columns) {
  if (first == end) return;
  if (matrix.column_stride == 1 && matrix.row_stride == columns) {
    std::memset(matrix.at(first, 0), 0, (end - first) * columns * matrix.element_size);
    return;
  }
  visit_word(matrix.element_size, [&](auto word) {
    for (std::int64_t row = first; row < end; ++row) {
      for (std::int64_t column = 0; column < columns; ++column)
        std::memset(matrix.at(row, column), 0, sizeof(word));
    }
  });
}

// This is part of a task, so that fresh pages are still in the cache when their results come.
template <class Real>
void clear_rows_without_key(const PoolJob<Real>& job, Mark first, Mark end) {
  for (auto [segment, row] = first; segment <= end.segment; ++segment) {
    const std::int64_t stop = segment < end.segment ? job.keys[segment] : end.row;
    clear_rows(job.target, row, stop, job.columns);
    row = stop + 1;
  }
}

}  // namespace

template <class Real>
Pool<Real>::Pool(std::vector<Job> jobs, const Machine& machine)
    : jobs_(std::move(jobs)), machine_(machine), kernels_(machine.kernels.in<Real>().bags) {
  std::erase_if(jobs_, [](const Job& job) { return job.columns == 0; });
  work_ends_.reserve(jobs_.size());
  std::int64_t work = 0;
  for (const Job& job : jobs_) {
    work += (job.segments.terms() + rows_of(job)) * work_per_term(job.columns);
    work_ends_.push_back(work);
    if (job.update != nullptr) room_ = std::max({room_, kGradientRoom, job.columns});
  }
  if (room_ > 0) gradients_ = Scratch<Real>(room_ * machine.threads.count());
  cut_long_segments();
}

template <class Real>
void Pool<Real>::cut_long_segments() {
  std::int64_t numbers = 0;
  bool has_winners = false;
  for (const Job& job : jobs_) {
    has_winners = has_winners || job.winners != nullptr;
    const Segments<Real>& segments = job.segments;
    // Probes that are kPieceTerms apart cannot miss a long segment.
    for (std::int64_t probe = segments.first_term(); probe < segments.end_term();) {
      const std::int64_t* const end =
          std::upper_bound(segments.starts, segments.starts + segments.count, probe);
      const std::int64_t segment = end - segments.starts - 1;
      probe = std::max(probe + kPieceTerms, *end);
      if (segments.size_of(segment) <= kPieceTerms) continue;
      first_pieces_.push_back(std::ssize(pieces_));
      for (std::int64_t term = segments.starts[segment]; term < *end; term += kPieceTerms) {
        pieces_.push_back({&job, segment, term, numbers});
        numbers += job.columns;
      }
    }
  }
  if (pieces_.empty()) return;
  partial_ = Scratch<Real>(numbers);
  if (has_winners) partial_winners_ = Scratch<std::int64_t>(numbers);
}

template <class Real>
void Pool<Real>::run() {
  if (jobs_.empty()) return;
  const std::int64_t pieces = std::ssize(pieces_);
  const std::int64_t tasks = divide_up(work_ends_.back(), kTaskWork);
  machine_.threads.parallel_for(pieces + tasks, [&](std::int64_t task, int worker) {
    task < pieces ? run_piece(pieces_[task]) : run_task(task - pieces, worker);
  });
  machine_.threads.parallel_for(std::ssize(first_pieces_), [&](std::int64_t task, int worker) {
    merge(pieces_[first_pieces_[task]], worker);
  });
}

template <class Real>
void Pool<Real>::run_task(std::int64_t task, int worker) const {
  const std::int64_t from = task * kTaskWork;
  const std::int64_t to = from + kTaskWork;
  for (auto index = std::ranges::upper_bound(work_ends_, from) - work_ends_.begin();
       index < std::ssize(jobs_); ++index) {
    const Job& job = jobs_[index];
    const std::int64_t before = index == 0 ? 0 : work_ends_[index - 1];
    if (before >= to) break;
    const Mark start = from <= before ? Mark{0, 0} : mark_after(job, from - before);
    const Mark finish = to >= work_ends_[index] ? Mark{job.segments.count, rows_of(job)}
                                                : mark_after(job, to - before);
    if (job.keyed_rows != 0) clear_rows_without_key(job, start, finish);
    for (std::int64_t first = start.segment, end = finish.segment; first < end;) {
      std::int64_t stop = pieces_.empty() ? end : first;
      while (stop < end && job.segments.size_of(stop) <= kPieceTerms) ++stop;
      run_short_segments(job, first, stop, worker);
      first = stop + 1;
    }
  }
}

template <class Real>
PoolJob<Real> Pool<Real>::redirected(const Job& job, std::int64_t first, Real* results) {
  Job rest = job;
  rest.segments.count -= first;
  rest.segments.starts += first;
  if (job.keys != nullptr) rest.keys += first;
  rest.target = dense_matrix(results, kDTypeOf<Real>, job.columns);
  rest.keyed_rows = 0;
  return rest;
}

template <class Real>
void Pool<Real>::run_short_segments(const Job& job, std::int64_t first, std::int64_t end,
                                    int worker) const {
  if (job.update == nullptr) return kernels_.pool(job, first, end);
  for (const std::int64_t rows = room_ / job.columns; first < end; first += rows) {
    const std::int64_t count = std::min(rows, end - first);
    kernels_.pool(redirected(job, first, gradients_of(worker)), 0, count);
    kernels_.update(job, first, first + count, gradients_of(worker));
  }
}

template <class Real>
void Pool<Real>::run_piece(const Piece& piece) const {
  const Job& job = *piece.job;
  const Segments<Real>& whole = job.segments;
  const std::array starts{
      piece.first_term, std::min(piece.first_term + kPieceTerms, whole.starts[piece.segment + 1])};
  Job part = redirected(job, piece.segment, &partial_[piece.partial]);
  part.segments = {1, starts.data(), whole.rows, whole.weights};
  if (job.reduction == Reduction::mean) part.reduction = Reduction::sum;
  if (job.winners != nullptr) part.winners = &partial_winners_[piece.partial];
  // Every piece starts from the segment's first row, so that NaN survives only from there.
  part.seed = &whole.rows[whole.starts[piece.segment]];
  kernels_.pool(part, 0, 1);
}

template <class Real>
void Pool<Real>::merge(const Piece& first_piece, int worker) const {
  const Job& job = *first_piece.job;
  const std::int64_t segment = first_piece.segment;
  const std::int64_t terms = job.segments.size_of(segment);
  const std::int64_t columns = job.columns;
  const std::int64_t end = first_piece.partial + divide_up(terms, kPieceTerms) * columns;
  for (std::int64_t column = 0; column < columns; ++column) {
    std::int64_t best = first_piece.partial + column;
    double result = partial_[best];
    for (std::int64_t at = best + columns; at < end; at += columns) {
      if (job.reduction != Reduction::max) {
        result += partial_[at];
      } else if (partial_[at] > result) {
        result = partial_[at];
        best = at;
      }
    }
    if (job.reduction == Reduction::mean) result /= static_cast<double>(terms);
    if (job.winners != nullptr) job.winners[segment * columns + column] = partial_winners_[best];
    if (job.update != nullptr) gradients_of(worker)[column] = static_cast<Real>(result);
    if (job.target.data == nullptr) continue;
    visit_floating(job.target.dtype, [&](auto type) {
      using T = decltype(type);
      *reinterpret_cast<T*>(job.target.at(job.target_row(segment), column)) = narrow<T>(result);
    });
  }
  if (job.update != nullptr) kernels_.update(job, segment, segment + 1, gradients_of(worker));
}

template class Pool<float>;
template class Pool<double>;

}  // namespace gridwarp::cpu
