#include "cpu/bags/pool.h"

#include <algorithm>
#include <array>

#include "core/element.h"

namespace gridwarp::cpu {
namespace {

// The first segment at or after that much work. A segment counts as one more than its terms.
template <class Real>
std::int64_t segment_after(const Segments<Real>& segments, std::int64_t work) {
  const std::int64_t* const starts = segments.starts;
  return std::partition_point(
             starts, starts + segments.count,
             [&](const std::int64_t& start) { return start + (&start - starts) < work; }) -
         starts;
}

}  // namespace

template <class Real>
Pool<Real>::Pool(const PoolJob<Real>& job, const Machine& machine)
    : job_(job), machine_(machine), task_terms_(terms_per_task(job.columns)) {
  const Segments<Real>& segments = job.segments;
  for (std::int64_t segment = 0; segment < segments.count; ++segment) {
    if (segments.size_of(segment) <= kPieceTerms) continue;
    first_pieces_.push_back(std::ssize(pieces_));
    for (auto term = segments.starts[segment]; term < segments.starts[segment + 1];
         term += kPieceTerms) {
      pieces_.push_back({segment, term});
    }
  }
  if (pieces_.empty()) return;
  partial_ = Scratch<Real>(std::ssize(pieces_) * job.columns);
  if (job.winners != nullptr)
    partial_winners_ = Scratch<std::int64_t>(std::ssize(pieces_) * job.columns);
}

template <class Real>
void Pool<Real>::run() {
  if (job_.columns == 0) return;
  const std::int64_t pieces = std::ssize(pieces_);
  const std::int64_t stretches =
      divide_up(job_.segments.terms() + job_.segments.count, task_terms_);
  machine_.threads.parallel_for(pieces + stretches, [&](std::int64_t task, int /*worker*/) {
    task < pieces ? run_piece(task) : run_short_segments(task - pieces);
  });
  machine_.threads.parallel_for(std::ssize(first_pieces_), [&](std::int64_t task, int /*worker*/) {
    merge(first_pieces_[task]);
  });
}

template <class Real>
void Pool<Real>::run_short_segments(std::int64_t task) const {
  const Segments<Real>& segments = job_.segments;
  const std::int64_t end = segment_after(segments, (task + 1) * task_terms_);
  for (std::int64_t first = segment_after(segments, task * task_terms_); first < end;) {
    std::int64_t stop = pieces_.empty() ? end : first;
    while (stop < end && segments.size_of(stop) <= kPieceTerms) ++stop;
    machine_.kernels.template in<Real>().bags.pool(job_, first, stop);
    first = stop + 1;
  }
}

template <class Real>
void Pool<Real>::run_piece(std::int64_t index) const {
  const auto [segment, first_term] = pieces_[index];
  const Segments<Real>& whole = job_.segments;
  const std::array starts{first_term,
                          std::min(first_term + kPieceTerms, whole.starts[segment + 1])};
  PoolJob<Real> piece = job_;
  piece.segments = {1, starts.data(), whole.rows, whole.weights};
  piece.target = dense_matrix(&partial_[index * job_.columns], kDTypeOf<Real>, job_.columns);
  if (job_.reduction == Reduction::mean) piece.reduction = Reduction::sum;
  if (job_.winners != nullptr) piece.winners = &partial_winners_[index * job_.columns];
  // Every piece starts from the segment's first row, so that NaN survives only from there.
  piece.seed = &whole.rows[whole.starts[segment]];
  piece.keys = nullptr;
  piece.first_key = job_.key_of(segment);
  machine_.kernels.template in<Real>().bags.pool(piece, 0, 1);
}

template <class Real>
void Pool<Real>::merge(std::int64_t first_piece) const {
  const std::int64_t segment = pieces_[first_piece].segment;
  const std::int64_t terms = job_.segments.size_of(segment);
  const std::int64_t columns = job_.columns;
  const std::int64_t end = (first_piece + divide_up(terms, kPieceTerms)) * columns;
  for (std::int64_t column = 0; column < columns; ++column) {
    std::int64_t best = first_piece * columns + column;
    double result = partial_[best];
    for (std::int64_t at = best + columns; at < end; at += columns) {
      if (job_.reduction != Reduction::max) {
        result += partial_[at];
      } else if (partial_[at] > result) {
        result = partial_[at];
        best = at;
      }
    }
    if (job_.reduction == Reduction::mean) result /= static_cast<double>(terms);
    if (job_.winners != nullptr) job_.winners[segment * columns + column] = partial_winners_[best];
    if (job_.target.data == nullptr) continue;
    visit_floating(job_.target.dtype, [&](auto type) {
      using T = decltype(type);
      *reinterpret_cast<T*>(job_.target.at(segment, column)) = narrow<T>(result);
    });
  }
}

template class Pool<float>;
template class Pool<double>;

}  // namespace gridwarp::cpu
