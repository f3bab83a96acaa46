// Sums the input gradient in fixed point, where the order of the terms does not matter.
#version 450
#include "common.glsl"
#include "arrays.glsl"
#include "fixed_point.glsl"

OUTPUT(cells, 1)
INPUT(coordinates, 2)
INPUT(upstream, 3)
INPUT(exponents, 4)
INPUT(matrix, 5)

#include "geometry.glsl"

// Two 32-bit additions and a carry make a 64-bit one, with no loop to retry.
void add(int cell, Fixed term) {
  uint high = term.high;
  if ((term.low & kFlags) != 0u) {
    atomicOr(cells.words[2 * cell], term.low);
  } else if (term.low != 0u) {
    uint before = atomicAdd(cells.words[2 * cell], term.low);
    high += before + term.low < before ? 1u : 0u;
  }
  if (high != 0u) atomicAdd(cells.words[2 * cell + 1], high);
}

void main() {
  Place place;
  if (!find_place(place)) return;
  Point point = locate_point(place);
  if (!is_covered(point)) return;
  place.channel *= parameter(kChannelsEach);
  int end = min(place.channel + parameter(kChannelsEach), parameter(kChannels));
  for (; place.channel < end; ++place.channel) {
    float factor = upstream_real(offset_of(upstream_slot, place));
    int exponent = int(exponents.words[plane_of(exponents_slot, place.item, place.channel)]);
    int plane = plane_of(cells_slot, place.item, place.channel);
    FOR_EACH_CORNER(i, j, k) {
      float term = point.z.weight[k] * point.y.weight[j] * point.x.weight[i] * factor;
      if (where_is(point, i, j, k) == kInWindow)
        add(plane + offset_in(cells_slot, point, i, j, k), to_fixed(term, exponent));
    }
  }
}
