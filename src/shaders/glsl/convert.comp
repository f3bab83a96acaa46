// Copies an array to another floating type, or to another integer type.
#version 450
#include "common.glsl"
#include "arrays.glsl"

INPUT(source, 1)
OUTPUT(result, 2)

void main() {
  Place place;
  if (!find_place(place)) return;
  int from = offset_of(source_slot, place);
  int to = offset_of(result_slot, place);
  if (type_of(result_slot) == kInt64) {
    int value = source_integer(from);
    result.words[2 * to] = uint(value);
    result.words[2 * to + 1] = uint(value >> 31);
  } else if (type_of(result_slot) == kInt32) {
    result.words[to] = uint(source_integer(from));
  } else {
    set_result_real(to, source_real(from));
  }
}
