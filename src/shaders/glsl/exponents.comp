// Finds the scale of each channel of the input gradient. An invocation takes every kSize-th point.
#version 450
#include "common.glsl"
#include "arrays.glsl"
#include "fixed_point.glsl"

INPUT(upstream, 1)
OUTPUT(exponents, 2)

void main() {
  Element element;
  if (!find_element(element)) return;
  int points = parameter(kPointSize) * parameter(kPointSize + 1) * parameter(kPointSize + 2);
  int greatest = 1;
  for (int point = element.x; point < points; point += parameter(kSize)) {
    element.z = point;
    element.x = split(element.z, parameter(kPointSize));
    element.y = split(element.z, parameter(kPointSize + 1));
    float value = upstream_real(offset_of(upstream_slot, element));
    if (is_finite(value)) greatest = max(greatest, exponent_of(value));
  }
  atomicMax(exponents.words[plane_of(exponents_slot, element.item, element.channel)],
            uint(greatest));
}
