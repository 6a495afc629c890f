// The GPUs that Vulkan offers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plimsoll/bytes.h"
#include "plimsoll/result.h"

namespace plimsoll {

// In the order in which they are preferred. A software device is used only when it is named.
enum class GpuKind : uint8_t { kDiscrete, kIntegrated, kSoftware };

struct GpuInfo {
  uint32_t index = 0;
  std::string name, driver;
  GpuKind kind = GpuKind::kDiscrete;
  Bytes memory, largest_buffer;
  uint32_t subgroup_size = 0;
  std::string lacks;  // what Plimsoll needs and it does not have; empty if it can be used

  bool shares_memory() const { return kind != GpuKind::kDiscrete; }
};

// An error says why there are none.
Result<std::vector<GpuInfo>> list_gpus();

}  // namespace plimsoll
