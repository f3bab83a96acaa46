// One pass of a stable merge sort of the terms by row, with those that have none last. Each term
// finds its own destination, by a search of the run that it merges with.
#version 450
#include "common.glsl"
#include "arrays.glsl"

RECORDS(readonly, terms, 1)
RECORDS(restrict, sorted, 2)

void main() {
  Element element;
  if (!find_element(element)) return;
  int run = parameter(kRun);
  int own = element.x & -run;
  int other = own ^ run;
  uint row = uint(terms_field(element.x, kTermRow));
  int low = other;
  int high = min(other + run, parameter(kLength));
  while (low < high) {
    int middle = (low + high) >> 1;
    uint rival = uint(terms_field(middle, kTermRow));
    if (rival < row || (rival == row && other < own)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  int to = min(own, other) + (element.x - own) + (low - other);
  for (int field = 0; field < 4; ++field)
    sorted.words[sorted_at(to, field)] = terms_field(element.x, field);
}
