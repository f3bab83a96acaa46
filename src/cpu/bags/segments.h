// Forward and backward are the same job: pool segments of a list of rows. Forward has a segment
// for each bag, of rows of the table. Backward has one for each row of the table that is used, of
// rows of the upstream gradient.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/bags.h"
#include "gridwarp/embedding_bags.h"

namespace gridwarp::cpu {

// Segment s holds the terms [starts[s], starts[s + 1]).
template <class Real>
struct Segments {
  std::int64_t count = 0;
  const std::int64_t* starts = nullptr;
  const std::int64_t* rows = nullptr;
  const Real* weights = nullptr;  // null: all are 1

  [[nodiscard]] std::int64_t first_term() const { return starts[0]; }
  [[nodiscard]] std::int64_t end_term() const { return starts[count]; }
  [[nodiscard]] std::int64_t terms() const { return end_term() - first_term(); }
  [[nodiscard]] std::int64_t size_of(std::int64_t segment) const {
    return starts[segment + 1] - starts[segment];
  }

  // Calls visit(segment, first, end) for each stretch of the terms [first, end) in one segment.
  template <class Visit>
  void for_each_stretch(std::int64_t first, std::int64_t end, const Visit& visit) const {
    for (std::int64_t segment = std::upper_bound(starts, starts + count, first) - starts - 1;
         first < end; first = starts[++segment]) {
      visit(segment, first, std::min(starts[segment + 1], end));
    }
  }
};

enum class Reduction : std::uint8_t {
  sum,
  mean,
  max,
  // Of the elements for which `won_by` names the segment's key, in the terms whose weight is not 0.
  sum_where_won,
};

// A step of an optimizer, for rows of a table.
struct Update {
  Optimizer optimizer = Optimizer::sgd;
  double lr = 0;
  double eps = 0;
  Matrix table{};
  Matrix state{};  // with one column for Optimizer::rowwise_adagrad
};

template <class Real>
struct PoolJob {
  Reduction reduction = Reduction::sum;
  Segments<Real> segments{};
  std::int64_t columns = 0;
  Matrix source{};
  int bits = 0;  // 8 or 4 if the source holds packed rows

  // In backward: the table row of each segment.
  const std::int64_t* keys = nullptr;

  // A segment's result is stored in the row of `target` that has its number. If `keyed_rows` is not
  // 0, the target has that many rows: those of the keys take the results, and the others zeros.
  Matrix target{};  // may have no data for Reduction::max
  std::int64_t keyed_rows = 0;
  // Or else it is the gradient with which the row of its key is updated.
  const Update* update = nullptr;

  // For max: where to put the winning rows, as a dense matrix, or null.
  std::int64_t* winners = nullptr;
  // For max: the term to start from, if not each segment's first.
  const std::int64_t* seed = nullptr;
  // For sum_where_won: a dense matrix with a row for each row of the source.
  const std::int64_t* won_by = nullptr;

  bool is_cached = false;  // the source is too small to need prefetching

  [[nodiscard]] std::int64_t target_row(std::int64_t segment) const {
    return keyed_rows != 0 ? keys[segment] : segment;
  }
};

// Longer segments are cut into pieces of this many terms, whose results are merged in order. That
// shares them among threads, and keeps a float32 sum from drifting.
inline constexpr std::int64_t kPieceTerms = 1024;

}  // namespace gridwarp::cpu
