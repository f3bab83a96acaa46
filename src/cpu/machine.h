#pragma once

#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace gridwarp::cpu {

// What one call runs on.
struct Machine {
  const Kernels& kernels;
  Threads threads;
};

}  // namespace gridwarp::cpu
