// Reads the corners of a point from the array `image`.

float pixel_at(Point point, int plane, float fill, int i, int j, int k) {
  int where = where_is(point, i, j, k);
  // Reading some pixel in any case keeps the loads free of branches.
  float pixel =
      image_real(plane + (where == kInWindow ? offset_in(image_slot, point, i, j, k) : 0));
  return where == kInWindow ? pixel : where == kOutside ? fill : 0.0;
}
