// Makes a term of each index. Its factor is there already if there are per-sample weights.
#version 450
#include "common.glsl"
#include "arrays.glsl"

INPUT(indices, 1)
RECORDS(restrict, bags, 2)
RECORDS(restrict, terms, 3)
OUTPUT(fault, 4)

#include "fault.glsl"

int bag_of(int position) {
  int low = 0;
  int high = parameter(kBags);
  while (low < high) {
    int middle = (low + high) >> 1;
    if (bags_field(middle, kEnd) <= position) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < parameter(kBags) ? low : -1;
}

void main() {
  Element element;
  if (!find_element(element)) return;
  int position = element.y * parameter(kSize) + element.x;
  int bag = bag_of(position);
  int row = -1;
  if (bag >= 0) {
    row = indices_integer(offset_of(indices_slot, element));
    bool is_bad = row < 0 || row >= parameter(kRows);
    if (is_bad) report(kBadIndex, position);
    if (is_bad || row == parameter(kPaddingRow)) {
      row = -1;
      atomicAdd(bags.words[bags_at(bag, kCount)], -1);
    } else if (flag(kIsMax)) {
      atomicMax(bags.words[bags_at(bag, kMark)], parameter(kLength) - position);
    }
  }
  terms.words[terms_at(position, kTermRow)] = row;
  terms.words[terms_at(position, kSegment)] = bag;
  terms.words[terms_at(position, kPosition)] = position;
  if (!flag(kHasWeights)) terms.words[terms_at(position, kFactor)] = floatBitsToInt(1.0);
}
