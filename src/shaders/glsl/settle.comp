// Rounds fixed-point sums into the input gradient.
#version 450
#include "common.glsl"
#include "arrays.glsl"
#include "fixed_point.glsl"

INPUT(sums, 1)
INPUT(exponents, 2)
OUTPUT(result, 3)

void main() {
  Element element;
  if (!find_element(element)) return;
  int at = offset_of(sums_slot, element);
  int exponent = int(exponents.words[plane_of(exponents_slot, element.item, element.channel)]);
  set_result_real(offset_of(result_slot, element),
                  from_fixed(Fixed(sums.words[2 * at], sums.words[2 * at + 1]), exponent));
}
