// Finds the maximum of one column of a bag. The rule is put so that the order of the rows does not
// matter, since they may be bound in several dispatches: the first of equals wins, and NaN wins if
// it is the first of its bag and is otherwise passed over.
#version 450
#include "common.glsl"
#include "arrays.glsl"

RECORDS(readonly, segments, 1)
RECORDS(readonly, terms, 2)
INPUT(operand, 3)
OUTPUT(pieces, 4)
OUTPUT(maxima, 5)

#include "segments.glsl"

struct Best {
  uint value;
  uint ordinal;
  uint winner;
};

Best better(Best best, Best rival) {
  if (rival.ordinal == 0u) return best;
  float ours = uintBitsToFloat(best.value);
  float theirs = uintBitsToFloat(rival.value);
  if (best.ordinal == 0u || is_nan(theirs)) return rival;
  return !is_nan(ours) && (theirs > ours || (theirs == ours && rival.ordinal < best.ordinal))
             ? rival
             : best;
}

Best term_at(int at, int column) {
  int row = bound_row(at);
  if (row < 0) return Best(0u, 0u, 0u);
  float value = operand_real(offset_at(operand_slot, row, column));
  bool counts =
      !is_nan(value) || segments_field(terms_field(at, kSegment), kMark) == parameter(kLength) - at;
  return Best(floatBitsToUint(value), counts ? uint(at + 1) : 0u, uint(terms_field(at, kTermRow)));
}

Best piece_at(int at, int column) {
  int record = offset_at(pieces_slot, at >> parameter(kPieceBits), column);
  return Best(pieces.words[record + kValue], pieces.words[record + kOrdinal],
              pieces.words[record + kWinner]);
}

void main() {
  Element element;
  Span span;
  if (!find_element(element)) return;
  if (!find_span(element.y + (flag(kStage) ? parameter(kTargetOrigin) : 0), span)) return;
  Best best = Best(0u, 0u, 0u);
  for (int at = span.first; at < span.end; at = step_from(span, at)) {
    best = better(best, is_piece(span, at) ? piece_at(at, element.x) : term_at(at, element.x));
  }
  if (flag(kStage)) {
    int record = offset_at(maxima_slot, element.y, element.x);
    best = better(Best(maxima.words[record + kValue], maxima.words[record + kOrdinal],
                       maxima.words[record + kWinner]),
                  best);
    maxima.words[record + kValue] = best.value;
    maxima.words[record + kOrdinal] = best.ordinal;
    maxima.words[record + kWinner] = best.winner;
  } else {
    int record = offset_at(pieces_slot, element.y, element.x);
    pieces.words[record + kValue] = best.value;
    pieces.words[record + kOrdinal] = best.ordinal;
    pieces.words[record + kWinner] = best.winner;
  }
}
