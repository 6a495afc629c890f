// Vulkan's loader is opened when a GPU is first asked for, so the program runs without one.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string>

#include "plimsoll/result.h"

// clang-format off
#define PLIMSOLL_VULKAN_CALLS(EACH)                                                                                    \
  EACH(vkEnumeratePhysicalDevices) EACH(vkEnumerateDeviceExtensionProperties) EACH(vkGetPhysicalDeviceProperties2)     \
  EACH(vkGetPhysicalDeviceFeatures2) EACH(vkGetPhysicalDeviceMemoryProperties2)                                        \
  EACH(vkGetPhysicalDeviceQueueFamilyProperties) EACH(vkCreateDevice) EACH(vkGetDeviceQueue)                           \
  EACH(vkCreatePipelineLayout) EACH(vkCreateShaderModule) EACH(vkDestroyShaderModule) EACH(vkCreateComputePipelines)   \
  EACH(vkCreateBuffer) EACH(vkDestroyBuffer) EACH(vkGetBufferMemoryRequirements) EACH(vkGetBufferDeviceAddress)        \
  EACH(vkAllocateMemory) EACH(vkFreeMemory) EACH(vkBindBufferMemory) EACH(vkMapMemory)                                 \
  EACH(vkGetMemoryHostPointerPropertiesEXT) EACH(vkCreateCommandPool) EACH(vkDestroyCommandPool)                       \
  EACH(vkAllocateCommandBuffers) EACH(vkBeginCommandBuffer) EACH(vkEndCommandBuffer) EACH(vkCmdPipelineBarrier)        \
  EACH(vkCmdBindPipeline) EACH(vkCmdPushConstants) EACH(vkCmdDispatch) EACH(vkCmdCopyBuffer) EACH(vkQueueSubmit)       \
  EACH(vkCreateFence) EACH(vkDestroyFence) EACH(vkResetFences) EACH(vkWaitForFences) EACH(vkDestroyPipeline)           \
  EACH(vkDestroyPipelineLayout) EACH(vkDestroyDevice)
// clang-format on

namespace plimsoll {

struct Vulkan {
  VkInstance instance = VK_NULL_HANDLE;
#define PLIMSOLL_DECLARE(name) PFN_##name name = nullptr;
  PLIMSOLL_VULKAN_CALLS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
};

// The process has one instance, which it keeps.
const Result<Vulkan>& load_vulkan();

std::string describe(VkResult result);

}  // namespace plimsoll
