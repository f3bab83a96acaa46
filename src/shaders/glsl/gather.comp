// Forward. An invocation takes one point and a run of channels.
#version 450
#include "common.glsl"
#include "arrays.glsl"

INPUT(image, 1)
INPUT(coordinates, 2)
OUTPUT(result, 3)
#ifndef BAKED
INPUT(matrix, 4)
#endif

#include "geometry.glsl"
#include "pixels.glsl"

void copy_nearest(Point point, int plane, int channel, int target) {
  int where = where_is(point, 0, 0, 0);
  if (where == kInWindow) {
    set_result_bits(target, image_bits(plane + offset_in(image_slot, point, 0, 0, 0)));
  } else if (where == kOutside && flag(kIsFirstWindow)) {
    set_result_bits(target, uint(fill_word(channel)));
  }
}

void interpolate(Point point, int plane, int channel, int target) {
  float fill = fill_of(channel);
  float sum = 0.0;
  FOR_EACH_CORNER(i, j, k) {
    sum += point.z.weight[k] * point.y.weight[j] * point.x.weight[i] *
           pixel_at(point, plane, fill, i, j, k);
  }
  set_result_real(target, is_covered(point) ? sum : fill);
}

void main() {
  Element element;
  if (!find_element(element)) return;
  Point point = locate_point(element);
  element.channel *= parameter(kChannelsEach);
  int end = min(element.channel + parameter(kChannelsEach), parameter(kChannels));
  for (; element.channel < end; ++element.channel) {
    int plane = plane_of(image_slot, element.item, element.channel);
    if (kFilter == kNearest && type_of(image_slot) == type_of(result_slot)) {
      copy_nearest(point, plane, element.channel, offset_of(result_slot, element));
    } else {
      interpolate(point, plane, element.channel, offset_of(result_slot, element));
    }
  }
}
