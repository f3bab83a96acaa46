// Records a bad index or offset in the array `fault`, as src/core/fault.h lays it out.

const uint kBadIndex = 1u;
const uint kBadOffset = 2u;

void report(uint kind, int position) {
  atomicMax(fault.words[field_of(fault_slot, kBase)], (kind << 30) | uint(position));
}
