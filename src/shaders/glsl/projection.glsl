// The matrix of a warp, from the array `matrix`. There is no float64 here, so a number is the sum
// of two float32s, which keeps a position as exact far from the origin as near it.

struct Wide {
  float high;
  float low;
};

Wide exact_sum(float first, float second) {
  precise float sum = first + second;
  precise float taken = sum - first;
  precise float rest = (first - (sum - taken)) + (second - taken);
  return Wide(sum, rest);
}

Wide plus(Wide first, Wide second) {
  Wide sum = exact_sum(first.high, second.high);
  precise float low = sum.low + (first.low + second.low);
  return exact_sum(sum.high, low);
}

// Halves of 12 bits have exact products, with or without a fused multiply-add.
float upper_half(float value) { return uintBitsToFloat(floatBitsToUint(value) & 0xFFFFF000u); }

Wide times(Wide first, Wide second) {
  float a = upper_half(first.high);
  float b = upper_half(second.high);
  precise float c = first.high - a;
  precise float d = second.high - b;
  precise float product = first.high * second.high;
  precise float rest = ((a * b - product) + a * d + c * b) + c * d +
                       (first.high * second.low + first.low * second.high);
  return Wide(product, rest);
}

Wide over(Wide first, Wide second) {
  precise float guess = first.high / second.high;
  return exact_sum(guess, plus(first, times(Wide(-guess, 0.0), second)).high / second.high);
}

Wide float64_at(int at) {
  uint low = matrix.words[2 * at];
  uint high = matrix.words[2 * at + 1];
  int exponent = int((high >> 20) & 0x7FFu) - 1023 + 127;
  if (exponent <= 24) return Wide(0.0, 0.0);
  uint start = (high & 0x80000000u) | (uint(min(exponent, 255)) << 23);
  uint digits = ((high & 0xFFFFFu) << 3) | (low >> 29);
  if (exponent >= 255) return Wide(uintBitsToFloat(start | (exponent == 1151 ? digits : 0u)), 0.0);
  return Wide(uintBitsToFloat(start | digits),
              uintBitsToFloat(start - (23u << 23)) * (float(low & 0x1FFFFFFFu) / 536870912.0));
}

// Rows and columns are numbered from x, and number kRank is the last of either.
Wide entry_of(int item, int row, int column) {
  bool is_reversed = flag(kIsReversed);
  int at =
      plane_of(matrix_slot, item, 0) +
      (is_reversed && row < kRank ? kRank - 1 - row : row) * stride_of(matrix_slot, 1) +
      (is_reversed && column < kRank ? kRank - 1 - column : column) * stride_of(matrix_slot, 0);
  int type = field_of(matrix_slot, kType);
  if (type == kFloat64) return float64_at(at);
  int packing = packing_of(type);
  return Wide(decode(GET_PART(matrix, at, packing), type), 0.0);
}

// An index and a displacement.
struct Origin {
  vec4 index;
  vec4 move;
};

Origin origin_of(Place place) {
  return Origin(
      vec4(float(index_of(0, place)), float(index_of(1, place)), float(index_of(2, place)), 0.0),
      vec4(coordinate_of(0, place), coordinate_of(1, place), coordinate_of(2, place), 0.0));
}

Wide row_times(int item, int row, Origin origin) {
  Wide sum = Wide(0.0, 0.0);
  float rough = 0.0;
  for (int column = 0; column <= kRank; ++column) {
    Wide entry = entry_of(item, row, column);
    Wide point =
        column < kRank ? exact_sum(origin.index[column], origin.move[column]) : Wide(1.0, 0.0);
    sum = plus(sum, times(entry, point));
    rough += entry.high * point.high;
  }
  // Two-part arithmetic turns an infinity into NaN.
  return is_finite(sum.high) ? sum : Wide(rough, 0.0);
}
