// Finds the scale of each channel of the input gradient. An invocation takes every kSize-th point.
#version 450
#include "common.glsl"
#include "arrays.glsl"
#include "fixed_point.glsl"

INPUT(upstream, 1)
OUTPUT(exponents, 2)

void main() {
  Place place;
  if (!find_place(place)) return;
  int points = parameter(kPointSize) * parameter(kPointSize + 1) * parameter(kPointSize + 2);
  int greatest = 1;
  for (int point = place.x; point < points; point += parameter(kSize)) {
    place.z = point;
    place.x = split(place.z, parameter(kPointSize));
    place.y = split(place.z, parameter(kPointSize + 1));
    float value = upstream_real(offset_of(upstream_slot, place));
    if (is_finite(value)) greatest = max(greatest, exponent_of(value));
  }
  atomicMax(exponents.words[plane_of(exponents_slot, place.item, place.channel)], uint(greatest));
}
