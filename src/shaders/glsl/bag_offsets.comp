// Makes a segment of each bag. Whatever the offsets hold, it lies within the indices.
#version 450
#include "common.glsl"
#include "arrays.glsl"

INPUT(offsets, 1)
RECORDS(restrict, bags, 2)
OUTPUT(fault, 3)

#include "fault.glsl"

int start_of(int bag) {
  if (parameter(kOffsets) == 0) return bag * parameter(kEvenSize);
  return bag < parameter(kOffsets) ? offsets_integer(offset_at(offsets_slot, 0, bag))
                                   : parameter(kLength);
}

void main() {
  Element element;
  if (!find_element(element)) return;
  int bag = element.x;
  int start = start_of(bag);
  if (bag < parameter(kOffsets)) {
    bool is_in_order = bag == 0 ? start == 0 : start >= max(start_of(max(bag - 1, 0)), 0);
    if (!is_in_order || start > parameter(kLength)) report(kBadOffset, bag);
  }
  if (bag >= parameter(kBags)) return;
  int first = clamp(start, 0, parameter(kLength));
  int end = clamp(start_of(bag + 1), first, parameter(kLength));
  bags.words[bags_at(bag, kFirst)] = first;
  bags.words[bags_at(bag, kEnd)] = end;
  bags.words[bags_at(bag, kCount)] = end - first;
  bags.words[bags_at(bag, kMark)] = 0;
}
