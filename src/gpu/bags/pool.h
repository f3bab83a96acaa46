// Reduces segments of rows: a bag's in forward, a table row's in backward. See src/core/pieces.h.
//
// `Segments` has count() and find(index) for the segments, holds(first, last) for whether two terms
// are in the same one, and term(at) for what a term adds.
#pragma once

#include <cmath>

#include "core/pieces.h"
#include "gpu/bags/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

struct Segment {
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::int64_t target = kNone;  // the row of the result
  std::int64_t divisor = 1;
};

template <class Real>
struct Term {
  std::int64_t row;  // of the source, or kNone
  Real factor;
};

struct Pieces {
  explicit Pieces(std::int64_t terms) : bits(piece_bits(terms)), count(terms >> bits) {}

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t start_of(std::int64_t piece) const {
    return piece << bits;
  }

  // Calls, in order, terms(first, end) for the loose terms and piece(number) for each whole piece.
  template <class Terms, class Piece>
  GRIDWARP_DEVICE void go_through(const Segment& segment, bool use_pieces, const Terms& terms,
                                  const Piece& piece) const {
    const std::int64_t first_piece = (segment.first + (std::int64_t{1} << bits) - 1) >> bits;
    const std::int64_t end_piece = use_pieces ? segment.end >> bits : 0;
    std::int64_t first = segment.first;
    std::int64_t end = first_piece < end_piece ? start_of(first_piece) : segment.end;
    GRIDWARP_NO_UNROLL
    for (;; first = start_of(end_piece), end = segment.end) {
      terms(first, end);
      if (first_piece >= end_piece || first == start_of(end_piece)) return;
      for (std::int64_t number = first_piece; number < end_piece; ++number) piece(number);
    }
  }

  // The segment that a thread takes: one of the pieces, or one of `segments`.
  template <class Segments>
  [[nodiscard]] GRIDWARP_DEVICE Segment find(const Segments& segments, bool is_piece,
                                             std::int64_t index) const {
    if (!is_piece) return index < segments.count() ? segments.find(index) : Segment{};
    if (index >= count || !segments.holds(start_of(index), start_of(index + 1) - 1)) return {};
    return {start_of(index), start_of(index + 1), index};
  }

  int bits;
  std::int64_t count;
};

// Kahan's sum. A plain one drifts on a long run of equal terms, such as one row's in one bag.
template <class Real>
struct CompensatedSum {
  GRIDWARP_DEVICE void add(Real term) {
    const Real addend = term - excess;
    const Real next = value + addend;
    excess = std::isfinite(next) ? (next - value) - addend : 0;
    value = next;
  }

  Real value = 0;
  Real excess = 0;
};

template <class T, int kWidth, class Segments>
struct SumRows {
  using Real = RealFor<T>;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Segment segment = pieces.find(segments, of_pieces, lanes.row(thread));
    if (segment.target == kNone) return;
    GRIDWARP_NO_UNROLL
    for (std::int64_t column = lanes.lane(thread) * kWidth; column < columns;
         column += lanes.count() * kWidth) {
      CompensatedSum<Real> sums[kWidth];
      pieces.go_through(
          segment, !of_pieces,
          [&](std::int64_t first, std::int64_t end)
              GRIDWARP_INLINE_LAMBDA { add_terms(first, end, column, sums); },
          [&](std::int64_t piece) GRIDWARP_INLINE_LAMBDA {
            GRIDWARP_UNROLL
            for (int k = 0; k < kWidth; ++k) sums[k].add(partial[piece * columns + column + k]);
          });
      GRIDWARP_UNROLL
      for (int k = 0; k < kWidth; ++k) {
        if (of_pieces) {
          partial[segment.target * columns + column + k] = sums[k].value;
        } else {
          *element_of<T>(target, segment.target, column + k) =
              from_real<T>(sums[k].value / static_cast<Real>(segment.divisor));
        }
      }
    }
  }

  // Several rows are asked for before the first is added, to hide the wait for memory.
  GRIDWARP_DEVICE void add_terms(std::int64_t first, std::int64_t end, std::int64_t column,
                                 CompensatedSum<Real> (&sums)[kWidth]) const {
    constexpr int kInFlight = 4;
    GRIDWARP_NO_UNROLL
    for (; first < end; first += kInFlight) {
      Term<Real> terms[kInFlight];
      Pack<T, kWidth> rows[kInFlight] = {};
      GRIDWARP_UNROLL
      for (int step = 0; step < kInFlight; ++step) {
        terms[step] =
            first + step < end ? segments.term(first + step, column) : Term<Real>{kNone, 0};
      }
      GRIDWARP_UNROLL
      for (int step = 0; step < kInFlight; ++step) {
        if (terms[step].row != kNone)
          rows[step] = load_pack<kWidth>(element_of<T>(source, terms[step].row, column));
      }
      GRIDWARP_UNROLL
      for (int k = 0; k < kWidth; ++k) {
        Real part = 0;
        GRIDWARP_UNROLL
        for (int step = 0; step < kInFlight; ++step)
          part = std::fma(terms[step].factor, to_real<Real>(rows[step].at[k]), part);
        sums[k].add(part);
      }
    }
  }

  Segments segments;
  Pieces pieces;
  RowLanes lanes;
  Matrix source;
  Matrix target;
  std::int64_t columns;
  Real* partial;
  bool of_pieces;
};

// Launches a kernel on the pieces, and then on the segments.
template <class Kernel>
void launch_both_stages(Queue& queue, Kernel kernel) {
  kernel.of_pieces = true;
  queue.launch_over(kernel, kernel.pieces.count * kernel.lanes.count());
  kernel.of_pieces = false;
  queue.launch_over(kernel, kernel.segments.count() * kernel.lanes.count());
}

// `by_column` says that a term differs from one column to the next.
template <class T, class Segments>
void sum_rows(Queue& queue, const Segments& segments, std::int64_t terms, const Matrix& source,
              const Matrix& target, std::int64_t columns, bool by_column = false) {
  if (columns == 0) return;
  const Pieces pieces(terms);
  const bool has_packs =
      !by_column && source.column_stride == 1 && columns % kPackWidth == 0 &&
      source.row_stride % kPackWidth == 0 &&
      reinterpret_cast<std::uintptr_t>(source.data) % (kPackWidth * source.element_size) == 0;
  auto* const partial = queue.take<RealFor<T>>(pieces.count * columns);
  if (has_packs) {
    launch_both_stages(
        queue, SumRows<T, kPackWidth, Segments>{segments, pieces, RowLanes(columns / kPackWidth),
                                                source, target, columns, partial, true});
  } else {
    launch_both_stages(queue, SumRows<T, 1, Segments>{segments, pieces, RowLanes(columns), source,
                                                      target, columns, partial, true});
  }
}

// The maximum of each bag, and the row that has it. Either result may be left out.
void find_maxima(Queue& queue, const Pooling& pooling, const BagList& bags, const Matrix& maxima,
                 const List& winners);

}  // namespace gridwarp::GRIDWARP_GPU
