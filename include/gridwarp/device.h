// Which devices there are, and what they report.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gridwarp/export.h"
#include "gridwarp/view.h"

namespace gridwarp {

GRIDWARP_API std::string_view name_of(DeviceKind kind);
GRIDWARP_API std::string name_of(Device device);  // "cpu", "cuda:0", ...

// Reads a kind with an optional index, as "cuda" or "vulkan:1". Throws ArgumentError.
GRIDWARP_API Device parse_device(std::string_view name);

// The back ends that were built and can run host arrays, whether or not they find a device.
GRIDWARP_API std::vector<DeviceKind> built_backends();

// The makers' names of the devices of one kind, by index. Where there is none, it throws a
// DeviceError that gives the reason.
GRIDWARP_API std::vector<std::string> device_names(DeviceKind kind);

// Throws the IndexError that a device has recorded in Context::fault, unless `fault` is 0.
GRIDWARP_API void throw_if_fault(std::uint32_t fault);

}  // namespace gridwarp
