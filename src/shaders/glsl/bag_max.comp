// Finds the maximum of one column of a bag. The rule is put so that the order of the rows does not
// matter, since they may be bound in several dispatches: the first of equals wins, and NaN wins if
// it is the first of its bag and is otherwise passed over.
#version 450
#include "common.glsl"
#include "arrays.glsl"

RECORDS(readonly, segments, 1)
RECORDS(readonly, terms, 2)
INPUT(source, 3)
OUTPUT(pieces, 4)
OUTPUT(maxima, 5)

#include "segments.glsl"

struct Best {
  uint value;
  uint place;
  uint winner;
};

Best better(Best best, Best rival) {
  if (rival.place == 0u) return best;
  float ours = uintBitsToFloat(best.value);
  float theirs = uintBitsToFloat(rival.value);
  if (best.place == 0u || is_nan(theirs)) return rival;
  return !is_nan(ours) && (theirs > ours || (theirs == ours && rival.place < best.place)) ? rival
                                                                                          : best;
}

Best term_at(int at, int column) {
  int row = bound_row(at);
  if (row < 0) return Best(0u, 0u, 0u);
  float value = source_real(cell_of(source_slot, row, column));
  bool counts =
      !is_nan(value) || segments_field(terms_field(at, kSegment), kMark) == parameter(kLength) - at;
  return Best(floatBitsToUint(value), counts ? uint(at + 1) : 0u, uint(terms_field(at, kSource)));
}

Best piece_at(int at, int column) {
  int cell = cell_of(pieces_slot, at >> parameter(kPieceBits), column);
  return Best(pieces.words[cell + kValue], pieces.words[cell + kPlace],
              pieces.words[cell + kWinner]);
}

void main() {
  Place place;
  Span span;
  if (!find_place(place)) return;
  if (!find_span(place.y + (flag(kStage) ? parameter(kTargetOrigin) : 0), span)) return;
  Best best = Best(0u, 0u, 0u);
  for (int at = span.first; at < span.end; at = step_from(span, at)) {
    best = better(best, is_piece(span, at) ? piece_at(at, place.x) : term_at(at, place.x));
  }
  if (flag(kStage)) {
    int cell = cell_of(maxima_slot, place.y, place.x);
    best = better(Best(maxima.words[cell + kValue], maxima.words[cell + kPlace],
                       maxima.words[cell + kWinner]),
                  best);
    maxima.words[cell + kValue] = best.value;
    maxima.words[cell + kPlace] = best.place;
    maxima.words[cell + kWinner] = best.winner;
  } else {
    int cell = cell_of(pieces_slot, place.y, place.x);
    pieces.words[cell + kValue] = best.value;
    pieces.words[cell + kPlace] = best.place;
    pieces.words[cell + kWinner] = best.winner;
  }
}
