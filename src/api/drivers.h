#pragma once

#include "core/backend.h"

namespace gridwarp {

// Throws DeviceError if that back end was not built.
GRIDWARP_API Driver& driver_for(DeviceKind kind);

}  // namespace gridwarp
