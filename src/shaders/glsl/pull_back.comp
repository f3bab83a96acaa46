// Takes the gradient of a warp's positions back through its matrix to its displacement. An
// invocation takes one point, and for a broadcast displacement all of the dispatch's items.
#version 450
#include "common.glsl"
#include "arrays.glsl"

INPUT(upstream, 1)
INPUT(coordinates, 2)
OUTPUT(result, 3)
INPUT(matrix, 4)

#include "origin.glsl"
#include "projection.glsl"

void main() {
  Place place;
  if (!find_place(place)) return;
  vec4 sums = vec4(0.0);
  Place source = place;
  for (; source.item < place.item + parameter(kItemsEach); ++source.item) {
    Origin origin = origin_of(source);
    scale_matrix(source.item);
    bool is_projective = flag(kIsProjective);
    float divisor = is_projective ? row_times(source.item, kRank, origin).high : 1.0;
    for (int row = 0; row < kRank; ++row) {
      source.channel = row;
      float factor = upstream_real(offset_of(upstream_slot, source));
      // A position with no effect gives nothing, even if its point is not finite.
      if (factor == 0.0) continue;
      float position = is_projective ? row_times(source.item, row, origin).high / divisor : 0.0;
      for (int column = 0; column < kRank; ++column) {
        float last = is_projective ? entry_of(source.item, kRank, column).high : 0.0;
        sums[column] +=
            factor * (entry_of(source.item, row, column).high - position * last) / divisor;
      }
    }
  }
  for (place.channel = 0; place.channel < kRank; ++place.channel)
    set_result_real(offset_of(result_slot, place), sums[place.channel]);
}
