#pragma once

#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace gridwarp::cpu {

// What one call runs on.
struct Machine {
  const Kernels& kernels;
  Threads threads;
  StrategyProbe* probe = nullptr;
};

inline Machine machine_for(const Context& context) {
  return {kernels_for(context), Threads(context), context.probe};
}

}  // namespace gridwarp::cpu
