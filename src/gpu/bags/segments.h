// Both directions of embedding_bag reduce segments of terms: a bag's in forward, and a table row's
// in backward. A term is a row of the operand, and a factor. The operand is the table in forward,
// and grad_output in backward.
//
// A type of segments has these members:
//   count                      how many there are at most
//   prepare(thread, threads)   any work of its own, which all threads of the launch share
//   find(number)               a Segment
//   owner_of(first, last)      kNone unless those two terms are in one segment
//   term(at, segment, first)   a Term. Each group of columns asks, but only the first may write
//   target_of(segment)         the row of the result
//   note_size(segment, size)   is told how many terms had a row
//   kHasLosers                 whether has_lost(at, flat_index) can rule a term out of one column
#pragma once

#include "gpu/bags/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

struct Segment {
  std::int64_t first;
  std::int64_t end;
  std::int64_t owner;  // its number, or that of the segment that it is a piece of
};

GRIDWARP_DEVICE Segment no_segment() { return {0, 0, kNone}; }

template <class Real>
struct Term {
  std::int64_t row;  // or kNone, which adds nothing
  Real factor;
};

// One launch takes a stripe of this many columns at most, which is enough to fill a GPU. So a
// kernel can count them in 32 bits, which leaves registers for rows in flight.
inline constexpr std::int64_t kStripeColumns = 1 << 18;

struct Reduction {
  // The part whose first column is `first`.
  [[nodiscard]] Reduction stripe(std::int64_t first) const {
    Reduction part = *this;
    for (Matrix* const matrix : {&part.operand, &part.target}) {
      if (matrix->data != nullptr) matrix->data = matrix->at(0, first);
    }
    part.first_column = first;
    part.columns = static_cast<int>(std::min(all_columns - first, kStripeColumns));
    return part;
  }

  // Of a column of the stripe, in a dense array of all columns.
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t flat_index(std::int64_t row,
                                                        std::int64_t column) const {
    return row * all_columns + first_column + column;
  }

  Matrix operand;
  Matrix target;  // absent if it has no data
  std::int64_t all_columns;
  std::int64_t terms;
  bool may_be_skewed;  // it is usual for a few segments to have most of the terms
  std::int64_t first_column = 0;
  int columns = 0;  // of the stripe
};

// Terms whose rows a lane has read. Those without a row have zeros.
template <class T, int kWidth, int kCount>
struct Batch {
  std::int64_t first;  // the position of term 0
  int step;            // from one term's position to the next
  unsigned present;    // a bit for each term that has a row
  RealFor<T> factors[kCount];
  Pack<T, kWidth> rows[kCount];
};

}  // namespace gridwarp::GRIDWARP_GPU
