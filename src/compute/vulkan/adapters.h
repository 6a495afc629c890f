// What each physical device is and has.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "compute/vulkan/loader.h"
#include "plimsoll/devices.h"

namespace plimsoll {

struct Adapter {
  GpuInfo info;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  uint32_t queue_family = 0;
  uint32_t heap = 0;  // the largest that is the device's own
  VkPhysicalDeviceMemoryProperties memory{};
  bool has_fma = false, imports = false, reports_budget = false;
};

// A chain of the feature structures that the shaders depend on. It points into itself.
struct Features {
  explicit Features(bool with_fma);
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  struct Need {
    const char* name;
    VkBool32& flag;
  };
  std::array<Need, 5> needs();

  VkPhysicalDeviceShaderFmaFeaturesKHR fma{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FMA_FEATURES_KHR};
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &v13};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12};
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
};

Result<std::vector<Adapter>> find_adapters();

// By its index, or a part of its name in any case. With neither, the best that is no software device.
Result<size_t> choose_gpu(std::span<const GpuInfo> gpus, const std::optional<std::string>& wanted);

}  // namespace plimsoll
