#pragma once

#include <span>
#include <vector>

#include "base/mapping.h"
#include "compute/vulkan/gpu.h"

namespace plimsoll {

// Where something starts on a GPU.
struct GpuPlace {
  VkBuffer buffer = VK_NULL_HANDLE;
  uint64_t offset = 0, address = 0;
  std::byte* host = nullptr;  // if the CPU can reach it too

  GpuPlace after(uint64_t bytes) const {
    return {buffer, offset + bytes, address + bytes, host != nullptr ? host + bytes : nullptr};
  }
};

// So many pieces of one size. Each lies within one allocation.
struct GpuPieces {
  Bytes size;
  uint32_t count = 1;
};

// An engine's allocations. All are made at the start, and last as long as this does.
class GpuMemory {
 public:
  static constexpr uint64_t kGranule = 65536;  // an allocation is a multiple of this

  enum class Use : uint8_t {
    kOwn,
    kImported,  // the process's own memory if the GPU shares that and can import it, and else as kOwn
    kStaging,   // the host's, and so not within the limit
  };

  // What allocate() takes. No piece is above `largest`, which is a multiple of kGranule.
  static Bytes cost_of(std::span<const GpuPieces> pieces, Bytes largest);

  GpuMemory(Gpu& gpu, Bytes limit, Bytes largest) : gpu_(gpu), limit_(limit), largest_(largest) {}
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory();

  // A place for each piece, in order.
  Result<std::vector<GpuPlace>> allocate(std::span<const GpuPieces> pieces, Use use = Use::kOwn);
  Bytes used() const { return used_; }
  Bytes largest() const { return largest_; }

 private:
  struct Allocation {
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    Mapping imported;
  };

  Result<GpuPlace> allocate_block(Bytes size, Use use);
  Result<GpuPlace> fill(Allocation& allocation, Bytes size, Use use);
  std::optional<uint32_t> type_for(uint32_t allowed, Use use) const;
  void release(Allocation& allocation) const;

  Gpu& gpu_;
  Bytes limit_, largest_, used_;
  std::vector<Allocation> allocations_;
};

}  // namespace plimsoll
