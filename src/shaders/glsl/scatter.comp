// Sums the input gradient in fixed point, where the order of the terms does not matter.
#version 450
#include "common.glsl"
#include "arrays.glsl"
#include "fixed_point.glsl"

OUTPUT(sums, 1)
INPUT(coordinates, 2)
INPUT(upstream, 3)
INPUT(exponents, 4)
INPUT(matrix, 5)

#include "geometry.glsl"

// Two 32-bit additions and a carry make a 64-bit one, with no loop to retry.
void add(int at, Fixed term) {
  uint high = term.high;
  if ((term.low & kFlags) != 0u) {
    atomicOr(sums.words[2 * at], term.low);
  } else if (term.low != 0u) {
    uint before = atomicAdd(sums.words[2 * at], term.low);
    high += before + term.low < before ? 1u : 0u;
  }
  if (high != 0u) atomicAdd(sums.words[2 * at + 1], high);
}

void main() {
  Element element;
  if (!find_element(element)) return;
  Point point = locate_point(element);
  if (!is_covered(point)) return;
  element.channel *= parameter(kChannelsEach);
  int end = min(element.channel + parameter(kChannelsEach), parameter(kChannels));
  for (; element.channel < end; ++element.channel) {
    float factor = upstream_real(offset_of(upstream_slot, element));
    int exponent = int(exponents.words[plane_of(exponents_slot, element.item, element.channel)]);
    int plane = plane_of(sums_slot, element.item, element.channel);
    FOR_EACH_CORNER(i, j, k) {
      float term = point.z.weight[k] * point.y.weight[j] * point.x.weight[i] * factor;
      if (where_is(point, i, j, k) == kInWindow)
        add(plane + offset_in(sums_slot, point, i, j, k), to_fixed(term, exponent));
    }
  }
}
