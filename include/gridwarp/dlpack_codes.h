// DLPack's numbers for element types and devices. They are the same in every version of it.
#pragma once

#include "gridwarp/export.h"
#include "gridwarp/view.h"

namespace gridwarp {

GRIDWARP_API DType dtype_from_dlpack(int code, int bits, int lanes);  // throws TypeError
GRIDWARP_API DeviceKind device_kind_from_dlpack(int code);            // throws ArgumentError
GRIDWARP_API int dlpack_code_of(DType dtype);
GRIDWARP_API int dlpack_code_of(DeviceKind kind);

}  // namespace gridwarp
