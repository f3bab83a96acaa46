// Makes a segment of each row of the sorted terms. An invocation takes a piece: first it counts the
// rows that start there, and then it numbers them from the total of the pieces before.
#version 450
#include "common.glsl"
#include "arrays.glsl"

RECORDS(readonly, terms, 1)
RECORDS(restrict, counts, 2)  // of a piece, its own at kCount and the total so far at kEnd
RECORDS(restrict, segments, 3)

int row_at(int at) { return uint(at) < uint(parameter(kLength)) ? terms_field(at, kTermRow) : -1; }

void main() {
  Element element;
  if (!find_element(element)) return;
  int rows = 0;
  for (int before = 0; flag(kStage) && before < element.x; ++before)
    rows += counts_field(before, kCount);
  int bits = parameter(kPieceBits);
  for (int at = element.x << bits; at < (element.x + 1) << bits; ++at) {
    int row = row_at(at);
    if (row < 0) break;
    bool starts = row != row_at(at - 1);
    rows += starts ? 1 : 0;
    if (!flag(kStage)) continue;
    if (starts) {
      segments.words[segments_at(rows - 1, kFirst)] = at;
      segments.words[segments_at(rows - 1, kMark)] = row;
    }
    if (row != row_at(at + 1)) segments.words[segments_at(rows - 1, kEnd)] = at + 1;
  }
  counts.words[counts_at(element.x, flag(kStage) ? kEnd : kCount)] = rows;
}
