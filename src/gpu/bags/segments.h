// Both directions of embedding_bag reduce segments of terms: a bag's in forward, and a table row's
// in backward. A term is a row of some source matrix, and a factor.
//
// A type of segments has these members:
//   count                      how many there are at most
//   prepare(thread, threads)   any work of its own, which all threads of the launch share
//   find(number)               a Segment
//   owner_of(first, last)      kNone unless those two terms are in one segment
//   term(at, segment, first)   a Term. Each group of columns asks for it, and one is the first
//   target_of(segment)         the row of the result
//   note_size(segment, size)   is told how many terms had a row
//   kHasLosers                 whether has_lost(at, row, column) can rule a term out of one column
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

// Columns are counted in 32 bits, which leaves registers for rows in flight.
inline int column_count(std::int64_t columns) {
  if (columns > 1 << 30) throw ArgumentError("on a GPU, weight may have at most 2^30 columns");
  return static_cast<int>(columns);
}

struct Reduction {
  Matrix source;
  Matrix target;  // absent if it has no data
  int columns;
  std::int64_t terms;
  bool may_be_skewed;  // it is usual for a few segments to have most of the terms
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
