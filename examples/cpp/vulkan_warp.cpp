// Records a warp into the application's own command buffer, on its own buffer.
#include <gridwarp/gridwarp.h>
#include <gridwarp/vulkan.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <iostream>
#include <stdexcept>

namespace gw = gridwarp;

namespace {

// What an application has already: a device, a command buffer, and buffers that it can map.
class Application {
 public:
  struct Buffer {
    VkBuffer handle;
    void* mapped;
  };

  Application() {
    const VkInstanceCreateInfo instance_info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    check(vkCreateInstance(&instance_info, nullptr, &instance));
    std::uint32_t count = 1;
    check(vkEnumeratePhysicalDevices(instance, &count, &adapter));
    if (count == 0) throw std::runtime_error("there is no Vulkan device");
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue_info{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                             .queueCount = 1,
                                             .pQueuePriorities = &priority};
    const VkDeviceCreateInfo device_info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                         .queueCreateInfoCount = 1,
                                         .pQueueCreateInfos = &queue_info};
    check(vkCreateDevice(adapter, &device_info, nullptr, &device));

    const VkCommandPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VkCommandPool pool{};
    check(vkCreateCommandPool(device, &pool_info, nullptr, &pool));
    const VkCommandBufferAllocateInfo commands_info{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool,
        .commandBufferCount = 1};
    check(vkAllocateCommandBuffers(device, &commands_info, &commands));
    const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    check(vkBeginCommandBuffer(commands, &begin));
  }

  [[nodiscard]] Buffer make_buffer(VkDeviceSize size, VkBufferUsageFlags usage) const {
    Buffer buffer{};
    const VkBufferCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = usage};
    check(vkCreateBuffer(device, &info, nullptr, &buffer.handle));
    VkMemoryRequirements needs{};
    vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
    VkPhysicalDeviceMemoryProperties kinds{};
    vkGetPhysicalDeviceMemoryProperties(adapter, &kinds);
    std::uint32_t kind = 0;
    while (((needs.memoryTypeBits >> kind) & 1) == 0 ||
           (kinds.memoryTypes[kind].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0)
      ++kind;
    const VkMemoryAllocateInfo memory_info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                           .allocationSize = needs.size,
                                           .memoryTypeIndex = kind};
    VkDeviceMemory memory{};
    check(vkAllocateMemory(device, &memory_info, nullptr, &memory));
    check(vkBindBufferMemory(device, buffer.handle, memory, 0));
    check(vkMapMemory(device, memory, 0, size, 0, &buffer.mapped));
    return buffer;
  }

  void submit_and_wait() const {
    const VkMemoryBarrier to_host{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                                  VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                         0, 1, &to_host, 0, nullptr, 0, nullptr);
    check(vkEndCommandBuffer(commands));
    VkQueue queue{};
    vkGetDeviceQueue(device, 0, 0, &queue);
    const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &commands};
    check(vkQueueSubmit(queue, 1, &info, VK_NULL_HANDLE));
    check(vkQueueWaitIdle(queue));
  }

  VkInstance instance{};
  VkPhysicalDevice adapter{};
  VkDevice device{};
  VkCommandBuffer commands{};

 private:
  static void check(VkResult result) {
    if (result < VK_SUCCESS) throw std::runtime_error("VkResult " + std::to_string(result));
  }
};

struct Arrays {
  std::array<float, 4> image{1, 2, 3, 4};
  std::array<float, 8> grid{1, -1, 1, 1, -1, -1, -1, 1};  // a quarter turn
  std::array<float, 4> warped{};
};

}  // namespace

int main() try {
  const Application app;
  const Application::Buffer buffer =
      app.make_buffer(sizeof(Arrays), VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
  const Arrays& arrays = *new (buffer.mapped) Arrays;
  const auto view = [&](const gw::Dims& shape, std::size_t offset) {
    return gw::View{buffer.handle, gw::DType::float32, shape, {}, {gw::DeviceKind::vulkan}, offset};
  };

  gw::vulkan::Recorder recorder(vkGetInstanceProcAddr, app.instance, app.adapter, app.device);
  gw::Plan plan{recorder.limits()};
  gw::grid_sample(
      view({1, 1, 2, 2}, offsetof(Arrays, image)), view({1, 2, 2, 2}, offsetof(Arrays, grid)),
      view({1, 1, 2, 2}, offsetof(Arrays, warped)), {.align_corners = true}, {.plan = &plan});
  const Application::Buffer scratch =
      app.make_buffer(recorder.scratch_bytes(plan), recorder.kScratchUsage);
  const gw::vulkan::Recording recording = recorder.record(app.commands, plan, scratch.handle);
  app.submit_and_wait();

  for (const float value : arrays.warped) std::cout << value << ' ';  // 2 4 1 3
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
