// Vulkan's functions, by way of the loader that is opened at run time or of the caller's own. They
// are members, since global ones would clash with those of an application's own loader.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <vector>

// clang-format off
#define GRIDWARP_VULKAN_FUNCTIONS(F)                                                              \
  F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory) F(BeginCommandBuffer)     \
  F(BindBufferMemory) F(CmdBindDescriptorSets) F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) \
  F(CmdPipelineBarrier) F(CmdUpdateBuffer) F(CreateBuffer) F(CreateCommandPool)                   \
  F(CreateComputePipelines) F(CreateDescriptorPool) F(CreateDescriptorSetLayout) F(CreateDevice)  \
  F(CreatePipelineLayout) F(CreateShaderModule) F(DestroyBuffer) F(DestroyCommandPool)            \
  F(DestroyDescriptorPool) F(DestroyDescriptorSetLayout) F(DestroyDevice) F(DestroyPipeline)      \
  F(DestroyPipelineLayout) F(DestroyShaderModule) F(DeviceWaitIdle) F(EndCommandBuffer)           \
  F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FreeMemory)                 \
  F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceMemoryProperties)           \
  F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceQueueFamilyProperties) F(MapMemory)           \
  F(QueueSubmit) F(QueueWaitIdle) F(ResetCommandPool) F(UpdateDescriptorSets)
// clang-format on

namespace gridwarp::vulkan {

struct Functions {
  Functions(PFN_vkGetInstanceProcAddr get_address, VkInstance instance);

#define GRIDWARP_DECLARE(name) PFN_vk##name name;
  GRIDWARP_VULKAN_FUNCTIONS(GRIDWARP_DECLARE)
#undef GRIDWARP_DECLARE
};

// Throws DeviceError.
void check(VkResult result, const char* action);

// Makes the two calls by which Vulkan returns a list.
template <class T, class Call>
std::vector<T> list_of(const Call& call) {
  std::uint32_t count = 0;
  call(&count, nullptr);
  std::vector<T> items(count);
  call(&count, items.data());
  items.resize(count);
  return items;
}

// A Vulkan structure of that type, with everything else zero.
template <class T>
T blank(VkStructureType type) {
  T info{};
  info.sType = type;
  return info;
}

// Makes all earlier compute shaders and transfers visible to all later ones, and to the host.
void full_barrier(const Functions& vk, VkCommandBuffer commands);

}  // namespace gridwarp::vulkan
