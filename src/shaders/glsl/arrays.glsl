// Arrays of any element type in buffers of 32-bit words, which need no optional device feature.

int field_of(int slot, int field) { return parameter((slot - 1) * kArrayWords + field); }
int type_of(int slot) { return kAllFloat32 != 0 ? kFloat32 : field_of(slot, kType); }
int stride_of(int slot, int axis) { return field_of(slot, kStride + axis); }

int plane_of(int slot, int item, int channel) {
  return field_of(slot, kBase) + item * stride_of(slot, kItem) +
         channel * stride_of(slot, kChannel);
}

int offset_of(int slot, Place place) {
  return plane_of(slot, place.item, place.channel) + place.x * stride_of(slot, 0) +
         place.y * stride_of(slot, 1) + place.z * stride_of(slot, 2);
}

int cell_of(int slot, int row, int column) {
  return field_of(slot, kBase) + column * stride_of(slot, 0) + row * stride_of(slot, 1);
}

// The logarithm of how many elements share a word.
int packing_of(int type) { return type == kUint8 ? 2 : type < kFloat32 ? 1 : 0; }
uint mask_of(int packing) { return 0xFFFFFFFFu >> (32 - (32 >> packing)); }
int bit_of(int at, int packing) { return (at << (5 - packing)) & 31; }

// The built-in conversions leave rounding and subnormals to the device.
uint widen_float16(uint bits) {
  uint size = bits & 0x7FFFu;
  uint normal = (size << 13) + (size >= 0x7C00u ? 0x70000000u : 0x38000000u);
  return (size < 0x400u ? floatBitsToUint(float(size) / 16777216.0) : normal) |
         ((bits & 0x8000u) << 16);
}

uint shift_right_rounding(uint bits, int count) {
  return (bits + ((1u << (count - 1)) - 1u) + ((bits >> count) & 1u)) >> count;
}

uint narrow_to_float16(uint bits) {
  uint size = bits & 0x7FFFFFFFu;
  uint result = min(shift_right_rounding(size - 0x38000000u, 13), 0x7C00u);
  if (size < 0x38800000u) {
    result = shift_right_rounding((size & 0x7FFFFFu) | 0x800000u, min(126 - int(size >> 23), 31));
  }
  return result | ((bits >> 16) & 0x8000u);
}

float decode(uint bits, int type) {
  if (type == kFloat32) return uintBitsToFloat(bits);
  if (type == kUint8) return float(bits);
  return uintBitsToFloat(type == kFloat16 ? widen_float16(bits) : bits << 16);
}

// Rounds once, to nearest even. There is one NaN, so that equal results have equal bits.
uint encode(float value, int type) {
  if (type == kUint8) return is_nan(value) ? 0u : uint(roundEven(clamp(value, 0.0, 255.0)));
  if (is_nan(value)) return type == kFloat32 ? 0x7FC00000u : type == kFloat16 ? 0x7E00u : 0x7FC0u;
  uint bits = floatBitsToUint(value);
  if (type == kFloat32) return bits;
  return type == kFloat16 ? narrow_to_float16(bits) : shift_right_rounding(bits, 16);
}

// GLSL cannot pass a buffer to a function, so each array gets functions of its own.
// clang-format off
#define READ_FUNCTIONS(name, slot)                                                            \
  const int name##_slot = slot;                                                               \
  uint name##_bits(int at) {                                                                  \
    int packing = packing_of(type_of(slot));                                                  \
    return (name.words[at >> packing] >> bit_of(at, packing)) & mask_of(packing);             \
  }                                                                                           \
  float name##_real(int at) { return decode(name##_bits(at), type_of(slot)); }                \
  /* -1 for an int64 that 32 bits cannot hold */                                              \
  int name##_integer(int at) {                                                                \
    if (type_of(slot) != kInt64) return int(name.words[at]);                                  \
    return name.words[2 * at + 1] == 0u ? max(int(name.words[2 * at]), -1) : -1;              \
  }

#define INPUT(name, slot)                                                                     \
  layout(binding = slot, std430) readonly buffer name##_block { uint words[]; } name;         \
  READ_FUNCTIONS(name, slot)

// The other elements of a word may be another invocation's, so only atomics may change part of one.
#define OUTPUT(name, slot)                                                                    \
  layout(binding = slot, std430) buffer name##_block { uint words[]; } name;                  \
  READ_FUNCTIONS(name, slot)                                                                  \
  void set_##name##_bits(int at, uint bits) {                                                 \
    int packing = packing_of(type_of(slot));                                                  \
    if (packing == 0) {                                                                       \
      name.words[at] = bits;                                                                  \
      return;                                                                                 \
    }                                                                                         \
    atomicAnd(name.words[at >> packing], ~(mask_of(packing) << bit_of(at, packing)));         \
    atomicOr(name.words[at >> packing], bits << bit_of(at, packing));                         \
  }                                                                                           \
  void set_##name##_real(int at, float value) {                                               \
    if (flag(kAccumulates)) value += uintBitsToFloat(name.words[at]);                         \
    set_##name##_bits(at, encode(value, type_of(slot)));                                      \
  }

// Scratch that holds records of four words.
#define RECORDS(access, name, slot)                                                           \
  layout(binding = slot, std430) access buffer name##_block { int words[]; } name;            \
  int name##_at(int record, int field) { return field_of(slot, kBase) + 4 * record + field; } \
  int name##_field(int record, int field) { return name.words[name##_at(record, field)]; }
// clang-format on
