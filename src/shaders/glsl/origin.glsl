// Where a point of a warp starts, before any matrix. It reads the array `coordinates`.

// For the other sources, the coordinate alone.
float coordinate_of(int axis, Element element) {
  element.channel = axis;
  return axis < kRank && parameter(kOrigin) != kFromIndex
             ? coordinates_real(offset_of(coordinates_slot, element))
             : 0.0;
}

int index_of(int axis, Element element) {
  return parameter(kOrigin) < kFromDisplacement
             ? 0
             : parameter(kRegionOrigin + axis) + (axis == 0   ? element.x
                                                  : axis == 1 ? element.y
                                                              : element.z);
}
