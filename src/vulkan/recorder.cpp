#include <algorithm>
#include <map>
#include <mutex>

#include "gridwarp/error.h"
#include "gridwarp/vulkan.h"
#include "vulkan/functions.h"

namespace gridwarp::vulkan {
namespace {

constexpr VkDeviceSize kParameterBytes = kParameterWords * sizeof(std::int32_t);
constexpr VkDeviceSize kParameterStride = 512;  // no device wants more alignment than 256

VkDeviceSize parameter_offset(const Plan& plan, std::size_t dispatch) {
  return ((plan.scratch_bytes + kParameterStride - 1) / kParameterStride + dispatch) *
         kParameterStride;
}

VkDescriptorType descriptor_type(std::size_t binding) {
  return binding == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

}  // namespace

class Recorder::State {
 public:
  struct Pipeline {
    VkDescriptorSetLayout set_layout = VK_NULL_HANDLE;
    VkPipelineLayout layout = VK_NULL_HANDLE;
    VkPipeline handle = VK_NULL_HANDLE;
  };

  State(const Functions& functions, VkPhysicalDevice physical_device, VkDevice device,
        VkPipelineCache cache)
      : vk(functions), device_(device), cache_(cache) {
    vk.GetPhysicalDeviceProperties(physical_device, &properties);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    for (const auto& [program, pipeline] : pipelines_) {
      vk.DestroyPipeline(device_, pipeline.handle, nullptr);
      vk.DestroyPipelineLayout(device_, pipeline.layout, nullptr);
      vk.DestroyDescriptorSetLayout(device_, pipeline.set_layout, nullptr);
    }
  }

  // What a failed attempt has made is kept for the next.
  Pipeline pipeline_for(const Dispatch& dispatch) {
    const std::scoped_lock lock(mutex_);
    Pipeline& pipeline = pipelines_[dispatch.program];
    if (pipeline.set_layout == VK_NULL_HANDLE)
      pipeline.set_layout = make_set_layout(dispatch.bindings.size());
    if (pipeline.layout == VK_NULL_HANDLE) pipeline.layout = make_layout(pipeline.set_layout);
    if (pipeline.handle == VK_NULL_HANDLE)
      pipeline.handle = make_pipeline(dispatch.program, pipeline.layout);
    return pipeline;
  }

  [[nodiscard]] std::shared_ptr<VkDescriptorPool> make_pool(const Plan& plan) const {
    const auto sets = static_cast<std::uint32_t>(plan.dispatches.size());
    VkDescriptorPoolSize sizes[] = {{descriptor_type(0), sets}, {descriptor_type(1), 0}};
    for (const Dispatch& dispatch : plan.dispatches)
      sizes[1].descriptorCount += dispatch.bindings.size();
    auto info = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
    info.maxSets = sets;
    info.poolSizeCount = 2;
    info.pPoolSizes = sizes;
    VkDescriptorPool pool = VK_NULL_HANDLE;
    check(vk.CreateDescriptorPool(device_, &info, nullptr, &pool), "make a descriptor pool");
    return {new VkDescriptorPool(pool), [this](const VkDescriptorPool* owned) {
              vk.DestroyDescriptorPool(device_, *owned, nullptr);
              delete owned;
            }};
  }

  [[nodiscard]] VkDescriptorSet make_set(VkDescriptorPool pool, VkDescriptorSetLayout layout,
                                         const std::vector<VkDescriptorBufferInfo>& buffers) const {
    auto info = blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
    info.descriptorPool = pool;
    info.descriptorSetCount = 1;
    info.pSetLayouts = &layout;
    VkDescriptorSet set = VK_NULL_HANDLE;
    check(vk.AllocateDescriptorSets(device_, &info, &set), "make a descriptor set");
    std::vector writes(buffers.size(),
                       blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET));
    for (std::uint32_t binding = 0; binding < buffers.size(); ++binding) {
      writes[binding].dstSet = set;
      writes[binding].dstBinding = binding;
      writes[binding].descriptorCount = 1;
      writes[binding].descriptorType = descriptor_type(binding);
      writes[binding].pBufferInfo = &buffers[binding];
    }
    vk.UpdateDescriptorSets(device_, writes.size(), writes.data(), 0, nullptr);
    return set;
  }

  Functions vk;
  VkPhysicalDeviceProperties properties{};

 private:
  [[nodiscard]] VkDescriptorSetLayout make_set_layout(std::size_t storage_buffers) const {
    if (const std::uint32_t most = properties.limits.maxPerStageDescriptorStorageBuffers;
        storage_buffers > most) {
      throw DeviceError("the call needs " + std::to_string(storage_buffers) +
                        " storage buffers in one shader, but the device has " +
                        std::to_string(most));
    }
    std::vector<VkDescriptorSetLayoutBinding> bindings;
    for (std::uint32_t binding = 0; binding <= storage_buffers; ++binding) {
      bindings.push_back(
          {binding, descriptor_type(binding), 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
    }
    auto info =
        blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
    info.bindingCount = bindings.size();
    info.pBindings = bindings.data();
    VkDescriptorSetLayout layout = VK_NULL_HANDLE;
    check(vk.CreateDescriptorSetLayout(device_, &info, nullptr, &layout),
          "make a descriptor set layout");
    return layout;
  }

  [[nodiscard]] VkPipelineLayout make_layout(VkDescriptorSetLayout set_layout) const {
    auto info = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
    info.setLayoutCount = 1;
    info.pSetLayouts = &set_layout;
    VkPipelineLayout layout = VK_NULL_HANDLE;
    check(vk.CreatePipelineLayout(device_, &info, nullptr, &layout), "make a pipeline layout");
    return layout;
  }

  [[nodiscard]] VkPipeline make_pipeline(const Program& program, VkPipelineLayout layout) const {
    const auto code = spirv_of(program);
    auto module_info = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    module_info.codeSize = code.size_bytes();
    module_info.pCode = code.data();
    auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
    info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    check(vk.CreateShaderModule(device_, &module_info, nullptr, &info.stage.module),
          "load a shader");

    const VkSpecializationMapEntry entries[] = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}};
    const VkSpecializationInfo constants{3, entries, sizeof(program.constants),
                                         program.constants.data()};
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    info.stage.pName = "main";
    info.stage.pSpecializationInfo = &constants;
    info.layout = layout;
    VkPipeline pipeline = VK_NULL_HANDLE;
    const VkResult result =
        vk.CreateComputePipelines(device_, cache_, 1, &info, nullptr, &pipeline);
    vk.DestroyShaderModule(device_, info.stage.module, nullptr);
    check(result, "compile a shader");
    return pipeline;
  }

  VkDevice device_;
  VkPipelineCache cache_;
  std::mutex mutex_;
  std::map<Program, Pipeline> pipelines_;
};

Recorder::Recorder(PFN_vkGetInstanceProcAddr get_address, VkInstance instance,
                   VkPhysicalDevice physical_device, VkDevice device, VkPipelineCache cache)
    : state_(std::make_unique<State>(Functions(get_address, instance), physical_device, device,
                                     cache)) {}

Recorder::~Recorder() = default;

PlanLimits Recorder::limits() const {
  const VkPhysicalDeviceLimits& limits = state_->properties.limits;
  return {limits.maxStorageBufferRange,
          static_cast<std::size_t>(limits.minStorageBufferOffsetAlignment),
          std::min(limits.maxComputeWorkGroupCount[0], limits.maxComputeWorkGroupCount[1])};
}

VkDeviceSize Recorder::scratch_bytes(const Plan& plan) const {
  return std::max(parameter_offset(plan, plan.dispatches.size()), kParameterStride);
}

Recording Recorder::record(VkCommandBuffer commands, const Plan& plan, VkBuffer scratch) {
  if (plan.dispatches.empty()) return {};
  // Whatever can fail comes before the first command.
  const auto pool = state_->make_pool(plan);
  std::vector<std::pair<State::Pipeline, VkDescriptorSet>> steps;
  for (const Dispatch& dispatch : plan.dispatches) {
    std::vector<VkDescriptorBufferInfo> buffers{
        {scratch, parameter_offset(plan, steps.size()), kParameterBytes}};
    for (const Binding& binding : dispatch.bindings) {
      buffers.push_back(
          {binding.buffer == nullptr ? scratch : static_cast<VkBuffer>(binding.buffer),
           binding.offset, binding.size});
    }
    const State::Pipeline pipeline = state_->pipeline_for(dispatch);
    steps.emplace_back(pipeline, state_->make_set(*pool, pipeline.set_layout, buffers));
  }

  const Functions& vk = state_->vk;
  full_barrier(vk, commands);
  for (std::size_t index = 0; index < steps.size(); ++index) {
    vk.CmdUpdateBuffer(commands, scratch, parameter_offset(plan, index), kParameterBytes,
                       plan.dispatches[index].parameters.data());
  }
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const auto& [pipeline, set] = steps[index];
    const auto& [x, y, z] = plan.dispatches[index].groups;
    full_barrier(vk, commands);
    vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
    vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout, 0, 1, &set,
                             0, nullptr);
    vk.CmdDispatch(commands, x, y, z);
  }
  return pool;
}

}  // namespace gridwarp::vulkan
