// What each boundary rule is like. Code asks these, and does not name the rules.
#pragma once

#include "core/portable.h"
#include "gridwarp/grid_sample.h"

namespace gridwarp {

// Whether a tap outside the array reads the fill value, and no pixel.
GRIDWARP_PORTABLE constexpr bool has_fill(Padding padding) { return padding == Padding::zeros; }

GRIDWARP_PORTABLE constexpr bool is_periodic(Padding padding) {
  return padding != Padding::zeros && padding != Padding::border;
}

// Whether taps that are neighbours beyond an edge can be at opposite ends of the array.
GRIDWARP_PORTABLE constexpr bool joins_ends(Padding padding) { return padding == Padding::wrap; }

// Whether the rule moves the position itself into the array. Otherwise it applies to each tap.
template <class Filter>
GRIDWARP_PORTABLE constexpr bool folds(Padding padding) {
  return Filter::kRadius == 1 && !has_fill(padding) && !joins_ends(padding);
}

}  // namespace gridwarp
