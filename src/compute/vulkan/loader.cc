#include "compute/vulkan/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/errors.h"

namespace plimsoll {
namespace {

Result<Vulkan> open_loader() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return failed("Vulkan is not installed (libvulkan.so.1); install it with the GPU's driver");
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  if (find == nullptr) return failed("libvulkan.so.1 is not Vulkan's loader; install that with the GPU's driver");
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "plimsoll", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  Vulkan vk;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(VK_NULL_HANDLE, "vkCreateInstance"));
  if (const VkResult result = create(&wanted, nullptr, &vk.instance); result != VK_SUCCESS) {
    return failed("Vulkan did not start ({}); install the GPU's Vulkan driver", describe(result));
  }
#define PLIMSOLL_FIND(name) vk.name = reinterpret_cast<PFN_##name>(find(vk.instance, #name));
  PLIMSOLL_VULKAN_CALLS(PLIMSOLL_FIND)
  return vk;
}

}  // namespace

const Result<Vulkan>& load_vulkan() {
  static const Result<Vulkan> vk = open_loader();
  return vk;
}

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of memory";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver was found";
    default:
      return fmt::format("Vulkan's error {}", static_cast<int>(result));
  }
}

}  // namespace plimsoll
