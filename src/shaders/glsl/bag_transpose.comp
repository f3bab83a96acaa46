// Turns the sorted terms of forward into those of backward, which read their bag's row of
// grad_output and belong to the segment of their table row.
#version 450
#include "common.glsl"
#include "arrays.glsl"

RECORDS(readonly, terms, 1)
RECORDS(readonly, bags, 2)
RECORDS(restrict, turned, 3)

void main() {
  Element element;
  if (!find_element(element)) return;
  int at = element.x;
  int row = terms_field(at, kTermRow);
  int bag = row < 0 ? -1 : terms_field(at, kSegment);
  float factor = intBitsToFloat(terms_field(at, kFactor));
  if (flag(kIsMean) && bag >= 0) factor /= float(bags_field(bag, kCount));
  // A row that a bag names twice has won only once.
  if (flag(kIsMax) && at > 0 && terms_field(at - 1, kTermRow) == row &&
      terms_field(at - 1, kSegment) == bag)
    bag = -1;
  turned.words[turned_at(at, kTermRow)] = bag;
  turned.words[turned_at(at, kSegment)] = row;
  turned.words[turned_at(at, kFactor)] = floatBitsToInt(factor);
}
