#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "compute/vulkan/adapters.h"
#include "compute/vulkan/shaders.h"

namespace plimsoll {

// The kernels that an engine may launch.
using Pipelines = std::map<Kernel, VkPipeline>;

// A logical device. Drivers do not give back all that they take, so it stays open, and every engine shares it.
class Gpu {
 public:
  // `wanted` is as in choose_gpu().
  static Result<Gpu*> open(const std::optional<std::string>& wanted);
  // Only a check for leaks needs this, at the very end. At exit the driver may be gone before a destructor runs.
  void close();

  const GpuInfo& info() const { return adapter.info; }
  // Of the device's own heap, by this process and for it; nothing if the driver does not say.
  struct Budget {
    Bytes used, allowed;
  };
  std::optional<Budget> budget() const;

  Result<VkPipeline> pipeline_for(Kernel kernel);
  VkResult submit(VkCommandBuffer commands, VkFence fence);
  // For anything but VK_SUCCESS, an error with its remedy.
  Status check(VkResult result, std::string_view doing) const;

  Vulkan vk;
  Adapter adapter;
  VkDevice device = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;
  // The self-test's: whether each group of kernels passed, and the budget before any engine was loaded.
  std::map<std::string, bool> verdicts;
  Budget idle;

 private:
  Status create();

  std::mutex mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
  Pipelines pipelines_;
};

}  // namespace plimsoll
