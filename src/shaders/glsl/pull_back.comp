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
  Element element;
  if (!find_element(element)) return;
  vec4 sums = vec4(0.0);
  Element cursor = element;
  for (; cursor.item < element.item + parameter(kItemsEach); ++cursor.item) {
    Unprojected start = unprojected_of(cursor);
    scale_matrix(cursor.item);
    bool is_projective = flag(kIsProjective);
    float divisor = is_projective ? row_times(cursor.item, kRank, start).high : 1.0;
    for (int row = 0; row < kRank; ++row) {
      cursor.channel = row;
      float factor = upstream_real(offset_of(upstream_slot, cursor));
      // A position with no effect gives nothing, even if its point is not finite.
      if (factor == 0.0) continue;
      float position = is_projective ? row_times(cursor.item, row, start).high / divisor : 0.0;
      for (int column = 0; column < kRank; ++column) {
        float last = is_projective ? entry_of(cursor.item, kRank, column).high : 0.0;
        sums[column] +=
            factor * (entry_of(cursor.item, row, column).high - position * last) / divisor;
      }
    }
  }
  for (element.channel = 0; element.channel < kRank; ++element.channel)
    set_result_real(offset_of(result_slot, element), sums[element.channel]);
}
