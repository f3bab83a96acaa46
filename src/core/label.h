// Label mode, for one point.
#pragma once

#include "core/portable.h"

namespace gridwarp {

// The label whose corners have the greatest total weight, and the smallest of equals.
template <class T, class Real, int kCorners>
GRIDWARP_PORTABLE T vote(const T (&labels)[kCorners], const Real (&weights)[kCorners]) {
  T winner = labels[0];
  bool is_unanimous = true;  // as most points of a segmentation are
  for (const T label : labels) is_unanimous = is_unanimous & (label == winner);
  if (is_unanimous) return winner;
  Real best = -1;
  for (const T label : labels) {
    Real total = 0;
    for (int corner = 0; corner < kCorners; ++corner)
      total += labels[corner] == label ? weights[corner] : 0;
    const bool wins = total > best || (total == best && label < winner);
    winner = wins ? label : winner;
    best = wins ? total : best;
  }
  return winner;
}

}  // namespace gridwarp
