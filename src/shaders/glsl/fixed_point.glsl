// The accumulators of src/core/fixed_point.h, as a low and a high word. Here the exponent that is
// kept for a channel is that of a float32's bits, so that a term is below 2^(exponent - 126).

const uint kPlusInfinity = 1u;
const uint kMinusInfinity = 2u;
const uint kFlags = 3u;

struct Fixed {
  uint low;
  uint high;
};

int exponent_of(float value) { return max((floatBitsToInt(value) >> 23) & 0xFF, 1); }

Fixed negate(Fixed value) {
  return Fixed(0u - value.low, ~value.high + (value.low == 0u ? 1u : 0u));
}

// term * 2^(kFractionBits + 126 - exponent), rounded, and shifted up past the two flags.
// By integer arithmetic, since the scale can be beyond the range of float32.
Fixed to_fixed(float term, int exponent) {
  uint bits = floatBitsToUint(term);
  bool is_negative = bits >= 0x80000000u;
  if (!is_finite(term))
    return Fixed(is_nan(term) ? kFlags : is_negative ? kMinusInfinity : kPlusInfinity, 0u);
  uint digits = (bits & 0x7FFFFFu) | ((bits & 0x7F800000u) == 0u ? 0u : 0x800000u);
  int shift = parameter(kFractionBits) + exponent_of(term) - exponent - 24;
  if (shift < 0) digits = shift_right_rounding(digits, min(-shift, 31));
  shift = max(shift, 0) + 2;
  Fixed size = shift < 32 ? Fixed(digits << shift, digits >> (32 - shift))
                          : Fixed(0u, digits << (shift - 32));
  return is_negative ? negate(size) : size;
}

float power_of_two(int exponent) { return intBitsToFloat((exponent + 127) << 23); }

float from_fixed(Fixed sum, int exponent) {
  uint flags = sum.low & kFlags;
  if (flags != 0u)
    return uintBitsToFloat(flags == kFlags          ? 0x7FC00000u
                           : flags == kPlusInfinity ? 0x7F800000u
                                                    : 0xFF800000u);
  bool is_negative = sum.high >= 0x80000000u;
  Fixed size = is_negative ? negate(sum) : sum;
  int shift = exponent - 126 - parameter(kFractionBits) - 2;
  precise float value = (float(size.high) * 4294967296.0 + float(size.low)) *
                        power_of_two(shift >> 1) * power_of_two(shift - (shift >> 1));
  return is_negative ? -value : value;
}
