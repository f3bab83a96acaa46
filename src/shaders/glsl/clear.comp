// Sets an array to zero.
#version 450
#include "common.glsl"
#include "arrays.glsl"

OUTPUT(result, 1)

void main() {
  Element element;
  if (!find_element(element)) return;
  int at = offset_of(result_slot, element);
  if (type_of(result_slot) == kInt64) {
    result.words[2 * at] = 0u;
    result.words[2 * at + 1] = 0u;
  } else {
    set_result_bits(at, 0u);
  }
}
