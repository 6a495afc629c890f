#include "compute/vulkan/gpu_memory.h"

#include <algorithm>

#include "base/errors.h"
#include "base/function_ref.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr uint64_t kPieceAlignment = 256;

// Returns the blocks' sizes.
std::vector<Bytes> pack(std::span<const GpuPieces> all, Bytes largest,
                        FunctionRef<void(size_t block, Bytes offset)> put) {
  std::vector<Bytes> blocks;
  for (const GpuPieces& pieces : all) {
    const Bytes size = std::max(pieces.size, Bytes(1)).rounded_up(kPieceAlignment);
    for (uint32_t i = 0; i < pieces.count; ++i) {
      if (blocks.empty() || blocks.back() + size > largest) blocks.emplace_back();
      put(blocks.size() - 1, blocks.back());
      blocks.back() += size;
    }
  }
  for (Bytes& block : blocks) block = block.rounded_up(GpuMemory::kGranule);
  return blocks;
}

}  // namespace

Bytes GpuMemory::cost_of(std::span<const GpuPieces> pieces, Bytes largest) {
  Bytes total;
  for (const Bytes block : pack(pieces, largest, [](size_t, Bytes) {})) total += block;
  return total;
}

GpuMemory::~GpuMemory() {
  for (Allocation& allocation : allocations_) release(allocation);
}

// An import goes before the memory under it does.
void GpuMemory::release(Allocation& allocation) const {
  gpu_.vk.vkDestroyBuffer(gpu_.device, allocation.buffer, nullptr);
  gpu_.vk.vkFreeMemory(gpu_.device, allocation.memory, nullptr);
  allocation = {};
}

Result<std::vector<GpuPlace>> GpuMemory::allocate(std::span<const GpuPieces> pieces, Use use) {
  std::vector<GpuPlace> blocks, places;
  for (const Bytes size : pack(pieces, largest_, [](size_t, Bytes) {})) {
    TRY_ASSIGN(blocks.emplace_back(), allocate_block(size, use));
  }
  pack(pieces, largest_, [&](size_t block, Bytes offset) { places.push_back(blocks[block].after(offset.count())); });
  return places;
}

Result<GpuPlace> GpuMemory::allocate_block(Bytes size, Use use) {
  CHECK(size <= largest_);
  Allocation& allocation = allocations_.emplace_back();
  if (use == Use::kImported && gpu_.info().shares_memory() && gpu_.adapter.imports) {
    if (Result<GpuPlace> imported = fill(allocation, size, use); imported.ok()) return imported;
    release(allocation);
  }
  return fill(allocation, size, use == Use::kImported ? Use::kOwn : use);
}

std::optional<uint32_t> GpuMemory::type_for(uint32_t allowed, Use use) const {
  constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const VkPhysicalDeviceMemoryProperties& all = gpu_.adapter.memory;
  std::optional<uint32_t> best;
  for (uint32_t index = 0; index < all.memoryTypeCount; ++index) {
    const VkMemoryType& type = all.memoryTypes[index];
    if ((allowed >> index & 1) == 0) continue;
    if (use == Use::kOwn && type.heapIndex == gpu_.adapter.heap) return index;
    if (use == Use::kOwn || (type.propertyFlags & kVisible) != kVisible) continue;
    if ((type.propertyFlags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0) return index;
    best = best.value_or(index);
  }
  return best;
}

Result<GpuPlace> GpuMemory::fill(Allocation& allocation, Bytes size, Use use) {
  constexpr auto kHostPointer = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
  constexpr std::string_view kDoing = "allocating";
  const Vulkan& vk = gpu_.vk;
  const bool imports = use == Use::kImported;
  const VkExternalMemoryBufferCreateInfo external{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr,
                                                  kHostPointer};
  const VkBufferCreateInfo buffer{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .pNext = imports ? &external : nullptr,
                                  .size = size.count(),
                                  .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                           VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                           VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  TRY(gpu_.check(vk.vkCreateBuffer(gpu_.device, &buffer, nullptr, &allocation.buffer), kDoing));
  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(gpu_.device, allocation.buffer, &needs);
  if (imports) {
    TRY_ASSIGN(allocation.imported, Mapping::create(Bytes(needs.size)));
    VkMemoryHostPointerPropertiesEXT pointer{VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    TRY(gpu_.check(
        vk.vkGetMemoryHostPointerPropertiesEXT(gpu_.device, kHostPointer, allocation.imported.data(), &pointer),
        kDoing));
    needs.memoryTypeBits &= pointer.memoryTypeBits;
  }
  const Bytes counted = use == Use::kStaging ? Bytes() : Bytes(needs.size);
  const std::optional<uint32_t> type = type_for(needs.memoryTypeBits, use);
  if (!type || used_ + counted > limit_) {
    return failed("{} cannot give a buffer of {} within the plan; update its driver, or leave out {}", gpu_.info().name,
                  size, name_of(Setting::kGpu));
  }

  const VkImportMemoryHostPointerInfoEXT import{VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, nullptr,
                                                kHostPointer, allocation.imported.data()};
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, imports ? &import : nullptr,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo wanted{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, *type};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  TRY(gpu_.check(vk.vkAllocateMemory(gpu_.device, &wanted, nullptr, &memory), kDoing));
  allocation.memory = memory;
  TRY(gpu_.check(vk.vkBindBufferMemory(gpu_.device, allocation.buffer, memory, 0), kDoing));
  void* host = allocation.imported.data();
  if (use == Use::kStaging) TRY(gpu_.check(vk.vkMapMemory(gpu_.device, memory, 0, VK_WHOLE_SIZE, 0, &host), kDoing));
  used_ += counted;
  const VkBufferDeviceAddressInfo whose{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, allocation.buffer};
  return GpuPlace{allocation.buffer, 0, vk.vkGetBufferDeviceAddress(gpu_.device, &whose),
                  static_cast<std::byte*>(host)};
}

}  // namespace plimsoll
