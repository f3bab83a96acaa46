// The drivers that this build has.
#include "api/drivers.h"

#include <array>
#include <atomic>

#include "gridwarp/device.h"

namespace gridwarp {

// Each is defined by its back end, if that is built.
namespace cuda {
Driver* driver();
}
namespace vulkan {
Driver* driver();
}
namespace rocm {
Driver* driver();
}

namespace {

constexpr std::size_t kKinds = static_cast<std::size_t>(DeviceKind::metal) + 1;

Driver* built_in(DeviceKind kind) {
  switch (kind) {
#ifdef GRIDWARP_HAS_CUDA
    case DeviceKind::cuda: return cuda::driver();
#endif
#ifdef GRIDWARP_HAS_ROCM
    case DeviceKind::rocm: return rocm::driver();
#endif
#ifdef GRIDWARP_HAS_VULKAN
    case DeviceKind::vulkan: return vulkan::driver();
#endif
    default: return nullptr;
  }
}

std::array<std::atomic<Driver*>, kKinds> added;

Driver* find_driver(DeviceKind kind) {
  const auto index = static_cast<std::size_t>(kind);
  Driver* const driver = index < kKinds ? added[index].load() : nullptr;
  return driver != nullptr ? driver : built_in(kind);
}

}  // namespace

Driver* set_driver(DeviceKind kind, Driver* driver) {
  return added.at(static_cast<std::size_t>(kind)).exchange(driver);
}

Driver& driver_for(DeviceKind kind) {
  Driver* const driver = find_driver(kind);
  if (driver == nullptr) {
    throw DeviceError("this build has no " + std::string(name_of(kind)) + " back end");
  }
  return *driver;
}

std::vector<DeviceKind> built_backends() {
  std::vector<DeviceKind> kinds;
  if (!available_isas().empty()) kinds.push_back(DeviceKind::cpu);
  for (std::size_t index = 0; index < kKinds; ++index) {
    const auto kind = static_cast<DeviceKind>(index);
    if (find_driver(kind) != nullptr) kinds.push_back(kind);
  }
  return kinds;
}

std::vector<std::string> device_names(DeviceKind kind) {
  if (kind == DeviceKind::cpu) return {std::string(name_of(default_isa()))};
  return driver_for(kind).device_names();
}

}  // namespace gridwarp
