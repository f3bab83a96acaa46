// Where a point of a warp starts, before any matrix. It reads the array `coordinates`.

// For the other sources, the coordinate alone.
float coordinate_of(int axis, Place place) {
  place.channel = axis;
  return axis < kRank && parameter(kOrigin) != kFromIndex
             ? coordinates_real(offset_of(coordinates_slot, place))
             : 0.0;
}

int index_of(int axis, Place place) {
  return parameter(kOrigin) < kFromDisplacement
             ? 0
             : parameter(kBoxOrigin + axis) + (axis == 0   ? place.x
                                               : axis == 1 ? place.y
                                                           : place.z);
}
