#include "vulkan/functions.h"

#include <string>

#include "gridwarp/error.h"

namespace gridwarp::vulkan {
namespace {

std::string reason_of(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST: return "the device was lost";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no driver is installed";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver failed to start";
    default: return "VkResult " + std::to_string(result);
  }
}

}  // namespace

Functions::Functions(PFN_vkGetInstanceProcAddr get_address, VkInstance instance) {
  const auto find = [&](const char* name) {
    const PFN_vkVoidFunction function = get_address(instance, name);
    if (function == nullptr) throw DeviceError("Vulkan's loader has no " + std::string(name));
    return function;
  };
#define GRIDWARP_FIND(name) name = reinterpret_cast<PFN_vk##name>(find("vk" #name));
  GRIDWARP_VULKAN_FUNCTIONS(GRIDWARP_FIND)
#undef GRIDWARP_FIND
}

void check(VkResult result, const char* action) {
  if (result < VK_SUCCESS)
    throw DeviceError("Vulkan could not " + std::string(action) + ": " + reason_of(result));
}

void full_barrier(const Functions& vk, VkCommandBuffer commands) {
  constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  auto barrier = blank<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  barrier.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  barrier.dstAccessMask = barrier.srcAccessMask | VK_ACCESS_SHADER_READ_BIT |
                          VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT |
                          VK_ACCESS_HOST_READ_BIT;
  vk.CmdPipelineBarrier(commands, kStages, kStages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                        nullptr, 0, nullptr);
}

}  // namespace gridwarp::vulkan
