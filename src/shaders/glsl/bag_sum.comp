// Sums one column of a segment: a bag's rows in forward, a table row's gradients in backward.
#version 450
#include "common.glsl"
#include "arrays.glsl"

RECORDS(readonly, segments, 1)
RECORDS(readonly, terms, 2)
INPUT(operand, 3)
OUTPUT(pieces, 4)
OUTPUT(result, 5)
INPUT(winners, 6)

#include "segments.glsl"

float term_at(int at, int column) {
  int row = bound_row(at);
  if (row < 0) return 0.0;
  if (flag(kIsMax) &&
      winners_integer(offset_at(winners_slot, row, column)) != terms_field(at, kSegment))
    return 0.0;
  return intBitsToFloat(terms_field(at, kFactor)) *
         operand_real(offset_at(operand_slot, row, column));
}

// Kahan's sum. A plain one drifts on a long run of equal terms, such as one row's in one bag.
float sum_of(Span span, int column) {
  precise float sum = 0.0;
  precise float excess = 0.0;
  for (int at = span.first; at < span.end; at = step_from(span, at)) {
    float term;
    if (is_piece(span, at)) {
      term = uintBitsToFloat(
          pieces.words[offset_at(pieces_slot, at >> parameter(kPieceBits), column)]);
    } else {
      term = term_at(at, column);
    }
    precise float addend = term - excess;
    precise float next = sum + addend;
    excess = is_finite(next) ? (next - sum) - addend : 0.0;
    sum = next;
  }
  return sum;
}

void main() {
  Element element;
  Span span;
  if (!find_element(element) || !find_span(element.y, span)) return;
  int target = element.y;
  int divisor = 1;
  if (flag(kStage)) {
    if (flag(kIsBackward) && span.first == span.end) return;
    if (flag(kIsBackward) && !flag(kIsSparse)) target = segments_field(element.y, kMark);
    if (flag(kIsMean)) divisor = max(segments_field(element.y, kCount), 1);
    if (flag(kIsByFrequency)) divisor = span.end - span.first;
    target -= parameter(kTargetOrigin);
    if (uint(target) >= uint(parameter(kTargetRows))) return;
  }
  float sum = sum_of(span, element.x);
  if (flag(kStage)) {
    set_result_real(offset_at(result_slot, target, element.x),
                    divisor == 1 ? sum : sum / float(divisor));
  } else {
    pieces.words[offset_at(pieces_slot, target, element.x)] = floatBitsToUint(sum);
  }
}
