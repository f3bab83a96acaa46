// Copies an array to another floating type, or to another integer type.
#version 450
#include "common.glsl"
#include "arrays.glsl"

INPUT(operand, 1)
OUTPUT(result, 2)

void main() {
  Element element;
  if (!find_element(element)) return;
  int from = offset_of(operand_slot, element);
  int to = offset_of(result_slot, element);
  if (type_of(result_slot) == kInt64) {
    int value = operand_integer(from);
    result.words[2 * to] = uint(value);
    result.words[2 * to + 1] = uint(value >> 31);
  } else if (type_of(result_slot) == kInt32) {
    result.words[to] = uint(operand_integer(from));
  } else {
    set_result_real(to, operand_real(from));
  }
}
