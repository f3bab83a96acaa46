#pragma once

#include <functional>

#include "harness.h"

namespace gridwarp::harness {

// Runs kernel() once for each thread of a block, from one barrier() to the next. Returns false if
// they do not all reach the same barriers, or if a whole warp does not make the same shuffles and
// votes.
bool run_block(const std::function<void()>& kernel, unsigned threads, const Schedule& schedule);

}  // namespace gridwarp::harness
