// Rounds fixed-point sums into the input gradient.
#version 450
#include "common.glsl"
#include "arrays.glsl"
#include "fixed_point.glsl"

INPUT(cells, 1)
INPUT(exponents, 2)
OUTPUT(result, 3)

void main() {
  Place place;
  if (!find_place(place)) return;
  int cell = offset_of(cells_slot, place);
  int exponent = int(exponents.words[plane_of(exponents_slot, place.item, place.channel)]);
  set_result_real(offset_of(result_slot, place),
                  from_fixed(Fixed(cells.words[2 * cell], cells.words[2 * cell + 1]), exponent));
}
