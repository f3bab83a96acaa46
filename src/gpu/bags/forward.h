#pragma once

#include "gpu/bags/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

// The row that has the maximum of each column of each bag.
void find_winners(Queue& queue, const Pooling& pooling, const List& winners);

}  // namespace gridwarp::GRIDWARP_GPU
