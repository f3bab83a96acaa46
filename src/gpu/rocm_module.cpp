// The entry point of the module that the Python package opens for ROCm.
#include "core/backend.h"

namespace gridwarp::rocm {
Driver* driver();
}

extern "C" GRIDWARP_API gridwarp::Driver* gridwarp_rocm_driver() {
  return gridwarp::rocm::driver();
}
