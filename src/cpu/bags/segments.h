// Forward and backward are the same job: pool segments of a list of rows. Forward has a segment
// for each bag, of rows of the table. Backward has one for each row of the table, of rows of the
// upstream gradient.
#pragma once

#include <cstdint>

#include "core/bags.h"

namespace gridwarp::cpu {

// Segment s holds the terms [starts[s], starts[s + 1]).
template <class Real>
struct Segments {
  std::int64_t count = 0;
  const std::int64_t* starts = nullptr;
  const std::int64_t* rows = nullptr;
  const Real* weights = nullptr;  // null: all are 1

  [[nodiscard]] std::int64_t terms() const { return starts[count]; }
  [[nodiscard]] std::int64_t size_of(std::int64_t segment) const {
    return starts[segment + 1] - starts[segment];
  }
};

enum class Reduction : std::uint8_t {
  sum,
  mean,
  max,
  sum_where_won,  // of the elements for which `won_by` names the segment's own row of the table
};

template <class Real>
struct PoolJob {
  Reduction reduction = Reduction::sum;
  Segments<Real> segments{};
  std::int64_t columns = 0;
  Matrix source{};
  Matrix target{};  // a row for each segment; may have no data for Reduction::max

  // For max: where to put the winning rows, as a dense matrix, or null.
  std::int64_t* winners = nullptr;
  // For max: the term to start from, if not each segment's first.
  const std::int64_t* seed = nullptr;

  // For sum_where_won: a dense matrix with a row for each row of the source,
  const std::int64_t* won_by = nullptr;
  // and the table row of each segment. If that is null, it is first_key plus the segment's number.
  const std::int64_t* keys = nullptr;
  std::int64_t first_key = 0;

  bool is_cached = false;  // the source is too small to need prefetching

  [[nodiscard]] std::int64_t key_of(std::int64_t segment) const {
    return keys != nullptr ? keys[segment] : first_key + segment;
  }
};

// Longer segments are cut into pieces of this many terms, whose results are merged in order. That
// shares them among threads, and keeps a float32 sum from drifting.
inline constexpr std::int64_t kPieceTerms = 1024;

}  // namespace gridwarp::cpu
