// Records a plan into your own command buffer. It needs Vulkan's headers and a build with the
// Vulkan back end, and so gridwarp.h does not include it. The library does not link to Vulkan's
// loader.
#pragma once

#include <vulkan/vulkan_core.h>

#include <memory>

#include "gridwarp/export.h"
#include "gridwarp/plan.h"

namespace gridwarp::vulkan {

// Holds the descriptors of recorded commands. Keep it until the device has run them.
using Recording = std::shared_ptr<void>;

// Makes and keeps the pipelines for one device, which needs Vulkan 1.0 and no optional feature.
// It must outlive its recordings, and may be used from several threads. It throws DeviceError.
class GRIDWARP_API Recorder {
 public:
  Recorder(PFN_vkGetInstanceProcAddr get_address, VkInstance instance,
           VkPhysicalDevice physical_device, VkDevice device,
           VkPipelineCache cache = VK_NULL_HANDLE);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // For Plan::limits.
  [[nodiscard]] PlanLimits limits() const;

  // The plan's own scratch, and room for its parameters.
  [[nodiscard]] VkDeviceSize scratch_bytes(const Plan& plan) const;

  static constexpr VkBufferUsageFlags kScratchUsage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                      VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT;

  // Outside a render pass. The commands wait for earlier compute shaders and transfers, and change
  // the bound compute pipeline and descriptors. Add a barrier before you read the results.
  [[nodiscard]] Recording record(VkCommandBuffer commands, const Plan& plan, VkBuffer scratch);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace gridwarp::vulkan
