// The lane type of core/geometry.h that is one number.
#pragma once

#include <cmath>

#include "core/portable.h"

namespace gridwarp {

template <class Number>
struct Lane {
  using Real = Number;
  using Value = Number;

  GRIDWARP_PORTABLE static Value splat(Real value) { return value; }
  GRIDWARP_PORTABLE static Value floor(Value value) { return std::floor(value); }
  GRIDWARP_PORTABLE static Value abs(Value value) { return std::fabs(value); }
  GRIDWARP_PORTABLE static Value min(Value first, Value second) {
    return second < first ? second : first;
  }
  GRIDWARP_PORTABLE static Value mul_add(Value first, Value second, Value addend) {
    return first * second + addend;
  }
  GRIDWARP_PORTABLE static Value select(bool which, Value yes, Value no) {
    return which ? yes : no;
  }
  GRIDWARP_PORTABLE static bool both(bool first, bool second) { return first && second; }
};

}  // namespace gridwarp
