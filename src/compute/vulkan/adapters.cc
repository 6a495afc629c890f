#include "compute/vulkan/adapters.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "io/disk.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr uint32_t kSharedBytes = 32768, kWorkgroupThreads = 256;

template <class Item, class Call>
std::vector<Item> enumerate(Call call) {
  uint32_t count = 0;
  call(&count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count);
  call(&count, items.data());
  items.resize(count);
  return items;
}

GpuKind kind_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return GpuKind::kSoftware;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? GpuKind::kDiscrete : GpuKind::kIntegrated;
}

void find_heap(const Vulkan& vk, Adapter& adapter) {
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  vk.vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  adapter.memory = memory.memoryProperties;
  for (uint32_t index = 0; index < adapter.memory.memoryHeapCount; ++index) {
    const VkMemoryHeap& heap = adapter.memory.memoryHeaps[index];
    const bool is_own = (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0 || adapter.info.shares_memory();
    if (!is_own || Bytes(heap.size) <= adapter.info.memory) continue;
    adapter.heap = index;
    adapter.info.memory = Bytes(heap.size);
  }
}

// Returns what it lacks.
std::vector<std::string_view> examine(const Vulkan& vk, Adapter& adapter) {
  const auto extensions = enumerate<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* out) {
    vk.vkEnumerateDeviceExtensionProperties(adapter.handle, nullptr, count, out);
  });
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(extensions, [&](const auto& each) { return each.extensionName == name; });
  };
  const bool may_import = has(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  VkPhysicalDeviceExternalMemoryHostPropertiesEXT host{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES,
                                         may_import ? &host : nullptr};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, &v13};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &v12};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  vk.vkGetPhysicalDeviceProperties2(adapter.handle, &all);
  Features features(has(VK_KHR_SHADER_FMA_EXTENSION_NAME));
  vk.vkGetPhysicalDeviceFeatures2(adapter.handle, &features.all);
  adapter.info.driver = fmt::format("{} {}", v12.driverName, v12.driverInfo);
  adapter.info.largest_buffer = Bytes(std::min(v11.maxMemoryAllocationSize, v13.maxBufferSize));
  adapter.info.subgroup_size = v11.subgroupSize;
  adapter.has_fma = features.fma.shaderFmaFloat32 == VK_TRUE;
  adapter.imports = may_import && host.minImportedHostPointerAlignment <= kDiskAlignment;
  adapter.reports_budget = has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);

  const auto families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, VkQueueFamilyProperties* out) {
    vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, count, out);
  });
  const auto computes =
      std::ranges::find_if(families, [](const auto& each) { return (each.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; });
  adapter.queue_family = static_cast<uint32_t>(computes - families.begin());
  std::vector<std::string_view> lacks;
  for (const auto& [name, flag] : features.needs()) {
    if (flag == VK_FALSE) lacks.emplace_back(name);
  }
  if (computes == families.end()) lacks.emplace_back("a compute queue");
  if (all.properties.limits.maxComputeSharedMemorySize < kSharedBytes) lacks.emplace_back("32 KiB of shared memory");
  if (all.properties.limits.maxComputeWorkGroupSize[0] < kWorkgroupThreads) lacks.emplace_back("workgroups of 256");
  if (v12.shaderRoundingModeRTEFloat32 == VK_FALSE || v12.shaderSignedZeroInfNanPreserveFloat32 == VK_FALSE)
    lacks.emplace_back("IEEE rounding");
  return lacks;
}

std::string list_of(std::span<const GpuInfo> gpus) {
  std::vector<std::string> each;
  for (const GpuInfo& gpu : gpus) each.push_back(fmt::format("{} is {}", gpu.index, gpu.name));
  return fmt::format("{}", fmt::join(each, ", and "));
}

bool is_named(const GpuInfo& gpu, const std::string& wanted) {
  // Longer numbers are those of models, such as 4090.
  if (wanted.find_first_not_of("0123456789") == std::string::npos && wanted.size() < 3)
    return wanted == std::to_string(gpu.index);
  return strcasestr(gpu.name.c_str(), wanted.c_str()) != nullptr;
}

}  // namespace

Features::Features(bool with_fma) { v13.pNext = with_fma ? &fma : nullptr; }

std::array<Features::Need, 5> Features::needs() {
  return {{{"64-bit integers", all.features.shaderInt64},
           {"16-bit storage", v11.storageBuffer16BitAccess},
           {"8-bit storage", v12.storageBuffer8BitAccess},
           {"buffer addresses", v12.bufferDeviceAddress},
           {"integer dot products", v13.shaderIntegerDotProduct}}};
}

Result<std::vector<Adapter>> find_adapters() {
  TRY(load_vulkan());
  const Vulkan& vk = *load_vulkan();
  std::vector<Adapter> adapters;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(
           [&](uint32_t* count, VkPhysicalDevice* out) { vk.vkEnumeratePhysicalDevices(vk.instance, count, out); })) {
    VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    vk.vkGetPhysicalDeviceProperties2(handle, &all);
    Adapter adapter{.info = {.index = static_cast<uint32_t>(adapters.size()),
                             .name = all.properties.deviceName,
                             .kind = kind_of(all.properties.deviceType),
                             .lacks = "Vulkan 1.3"},
                    .handle = handle};
    find_heap(vk, adapter);
    if (all.properties.apiVersion >= VK_API_VERSION_1_3)
      adapter.info.lacks = fmt::format("{}", fmt::join(examine(vk, adapter), ", "));
    adapters.push_back(std::move(adapter));
  }
  if (adapters.empty()) return failed("Vulkan finds no device; install the GPU's Vulkan driver");
  return adapters;
}

Result<std::vector<GpuInfo>> list_gpus() {
  TRY_ASSIGN(const std::vector<Adapter> adapters, find_adapters());
  std::vector<GpuInfo> gpus(adapters.size());
  std::ranges::transform(adapters, gpus.begin(), &Adapter::info);
  return gpus;
}

Result<size_t> choose_gpu(std::span<const GpuInfo> gpus, const std::optional<std::string>& wanted) {
  const auto is_candidate = [&](const GpuInfo& gpu) {
    return wanted ? is_named(gpu, *wanted) : gpu.kind != GpuKind::kSoftware;
  };
  const GpuInfo& best = *std::ranges::min_element(gpus, {}, [&](const GpuInfo& gpu) {
    return std::tuple(!is_candidate(gpu), !gpu.lacks.empty(), gpu.kind, UINT64_MAX - gpu.memory.count());
  });
  if (!is_candidate(best) && wanted) return bad_usage("no GPU is called '{}': {}", *wanted, list_of(gpus));
  if (!is_candidate(best)) {
    return bad_usage(
        "there is no GPU, only a software device, which is slower than the CPU: {}. Leave out {}, or name it with {}",
        list_of(gpus), name_of(Setting::kGpuMemory), name_of(Setting::kGpu));
  }
  if (!best.lacks.empty()) return bad_usage("{} lacks {}; update its driver, or run on the CPU", best.name, best.lacks);
  return size_t{best.index};
}

}  // namespace plimsoll
