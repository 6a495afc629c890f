#include "compute/vulkan/gpu.h"

#include <utility>

#include "base/errors.h"
#include "plimsoll/settings.h"

namespace plimsoll {

Result<Gpu*> Gpu::open(const std::optional<std::string>& wanted) {
  static std::mutex mutex;
  static std::map<size_t, Gpu> opened;
  const std::lock_guard lock(mutex);
  TRY_ASSIGN(const std::vector<GpuInfo> gpus, list_gpus());
  TRY_ASSIGN(const size_t index, choose_gpu(gpus, wanted));
  Gpu& gpu = opened[index];
  if (gpu.layout != VK_NULL_HANDLE) return &gpu;
  TRY_ASSIGN(const std::vector<Adapter> adapters, find_adapters());
  gpu.vk = *load_vulkan();
  gpu.adapter = adapters.at(index);
  TRY(gpu.create());
  return &gpu;
}

void Gpu::close() {
  for (const auto& each : std::exchange(pipelines_, {})) vk.vkDestroyPipeline(device, each.second, nullptr);
  vk.vkDestroyPipelineLayout(device, std::exchange(layout, VK_NULL_HANDLE), nullptr);
  vk.vkDestroyDevice(std::exchange(device, VK_NULL_HANDLE), nullptr);
}

Status Gpu::create() {
  Features features(adapter.has_fma);
  for (const Features::Need& need : features.needs()) need.flag = VK_TRUE;
  features.fma.shaderFmaFloat32 = VK_TRUE;
  std::vector<const char*> extensions;
  if (adapter.has_fma) extensions.push_back(VK_KHR_SHADER_FMA_EXTENSION_NAME);
  if (adapter.imports) extensions.push_back(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  if (adapter.reports_budget) extensions.push_back(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &features.all,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                  .ppEnabledExtensionNames = extensions.data()};
  TRY(check(vk.vkCreateDevice(adapter.handle, &wanted, nullptr, &device), "opening"));
  vk.vkGetDeviceQueue(device, adapter.queue_family, 0, &queue_);
  const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, shader::kMostArgumentBytes};
  const VkPipelineLayoutCreateInfo only_arguments{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                  .pushConstantRangeCount = 1,
                                                  .pPushConstantRanges = &arguments};
  return check(vk.vkCreatePipelineLayout(device, &only_arguments, nullptr, &layout), "opening");
}

std::optional<Gpu::Budget> Gpu::budget() const {
  if (!adapter.reports_budget) return std::nullopt;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budgets{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budgets};
  vk.vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  return Budget{Bytes(budgets.heapUsage[adapter.heap]), Bytes(budgets.heapBudget[adapter.heap])};
}

Result<VkPipeline> Gpu::pipeline_for(Kernel kernel) {
  const std::lock_guard lock(mutex_);
  if (const auto known = pipelines_.find(kernel); known != pipelines_.end()) return known->second;
  const std::span<const uint32_t> code =
      adapter.has_fma ? code_of(kernel.shader).with_fma : code_of(kernel.shader).plain;
  const VkShaderModuleCreateInfo source{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()};
  VkShaderModule module = VK_NULL_HANDLE;
  TRY(check(vk.vkCreateShaderModule(device, &source, nullptr, &module), "compiling a kernel"));
  // The second is for a workgroup that is as wide as the first says.
  const std::array<VkSpecializationMapEntry, 2> entries{{{0, 0, sizeof(uint32_t)}, {1, 0, sizeof(uint32_t)}}};
  const VkSpecializationInfo variant{entries.size(), entries.data(), sizeof(uint32_t), &kernel.variant};
  const VkComputePipelineCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                           .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                     .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                     .module = module,
                                                     .pName = "main",
                                                     .pSpecializationInfo = &variant},
                                           .layout = layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  const VkResult result = vk.vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &wanted, nullptr, &pipeline);
  vk.vkDestroyShaderModule(device, module, nullptr);
  TRY(check(result, "compiling a kernel"));
  return pipelines_[kernel] = pipeline;
}

VkResult Gpu::submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo work{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::lock_guard lock(mutex_);
  return vk.vkQueueSubmit(queue_, 1, &work, fence);
}

Status Gpu::check(VkResult result, std::string_view doing) const {
  if (result == VK_SUCCESS) return {};
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
    return does_not_fit("{} ran out of memory while {}; close what else uses it, or lower {}", info().name, doing,
                        name_of(Setting::kGpuMemory));
  }
  return failed("{} failed while {} ({}); start again, or leave out {} and {} to get the same answer from the CPU",
                info().name, doing, describe(result), name_of(Setting::kGpu), name_of(Setting::kGpuMemory));
}

}  // namespace plimsoll
