// Runs one dispatch of any shader on plain Vulkan, for the tests of VGF files. It shares nothing
// with the library. Each file is one storage buffer of exactly its size, and is written back.
//
// Usage: run_dispatch SHADER ENTRY X Y Z [BINDING FILE]...
#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "application.h"

namespace {

std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

VkPipeline make_pipeline(VkDevice device, const std::string& path, const std::string& entry,
                         VkPipelineLayout layout) {
  const std::string bytes = contents_of(path);
  std::vector<std::uint32_t> words(bytes.size() / 4);
  std::memcpy(words.data(), bytes.data(), 4 * words.size());
  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = bytes.size(),
                                      .pCode = words.data()};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .pName = entry.c_str()},
      .layout = layout};
  check(vkCreateShaderModule(device, &code, nullptr, &info.stage.module));
  VkPipeline pipeline{};
  check(vkCreateComputePipelines(device, nullptr, 1, &info, nullptr, &pipeline));
  return pipeline;
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  const VkPhysicalDevice16BitStorageFeatures halves{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
      .storageBuffer16BitAccess = VK_TRUE};
  const Application app(&halves);
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  std::vector<VkDescriptorBufferInfo> ranges;
  std::vector<void*> memory;
  for (std::size_t at = 5; at + 1 < arguments.size(); at += 2) {
    const std::string bytes = contents_of(arguments[at + 1]);
    const Application::Buffer buffer =
        app.make_buffer(bytes.size(), VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
    memory.push_back(std::memcpy(buffer.mapped, bytes.data(), bytes.size()));
    ranges.push_back({buffer.handle, 0, bytes.size()});
    bindings.push_back({static_cast<std::uint32_t>(std::stoul(arguments[at])),
                        VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  }

  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  static_cast<std::uint32_t>(bindings.size())};
  const VkDescriptorSetLayoutCreateInfo set_info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = size.descriptorCount,
      .pBindings = bindings.data()};
  VkDescriptorSetLayout set_layout{};
  check(vkCreateDescriptorSetLayout(app.device, &set_info, nullptr, &set_layout));
  const VkPipelineLayoutCreateInfo layout_info{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
      .setLayoutCount = 1,
      .pSetLayouts = &set_layout};
  VkPipelineLayout layout{};
  check(vkCreatePipelineLayout(app.device, &layout_info, nullptr, &layout));
  const VkDescriptorPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = 1,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &size};
  VkDescriptorSetAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                         .descriptorSetCount = 1,
                                         .pSetLayouts = &set_layout};
  check(vkCreateDescriptorPool(app.device, &pool_info, nullptr, &allocation.descriptorPool));
  VkDescriptorSet set{};
  check(vkAllocateDescriptorSets(app.device, &allocation, &set));
  for (std::size_t index = 0; index < bindings.size(); ++index) {
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = set,
                                     .dstBinding = bindings[index].binding,
                                     .descriptorCount = 1,
                                     .descriptorType = size.type,
                                     .pBufferInfo = &ranges[index]};
    vkUpdateDescriptorSets(app.device, 1, &write, 0, nullptr);
  }

  vkCmdBindPipeline(app.commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                    make_pipeline(app.device, arguments.at(0), arguments.at(1), layout));
  vkCmdBindDescriptorSets(app.commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                          nullptr);
  vkCmdDispatch(app.commands, std::stoul(arguments.at(2)), std::stoul(arguments.at(3)),
                std::stoul(arguments.at(4)));
  app.submit_and_wait();
  for (std::size_t index = 0; index < memory.size(); ++index) {
    std::ofstream(arguments[6 + 2 * index], std::ios::binary)
        .write(static_cast<const char*>(memory[index]),
               static_cast<std::streamsize>(ranges[index].range));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
