#pragma once

#include <functional>

namespace gridwarp::harness {

// Runs kernel() once for each thread of a block, from one barrier() to the next. Returns false if
// they do not all reach the same barriers.
bool run_block(const std::function<void()>& kernel, unsigned threads, bool reversed);

}  // namespace gridwarp::harness
