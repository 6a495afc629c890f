// What an engine puts on a GPU. The plan measures it, and the device allocates it, by the same lists of pieces.
#pragma once

#include "compute/device.h"
#include "compute/page_range.h"
#include "compute/vulkan/gpu_memory.h"
#include "store/resident_weights.h"

namespace plimsoll {

struct GpuLoad {
  static constexpr uint32_t kNoExperts = UINT32_MAX;

  Gpu* gpu = nullptr;
  Pipelines pipelines;
  Bytes limit;    // of all allocations
  Bytes largest;  // of one
  Bytes staging;

  uint32_t sublayers = 0;  // the first so many run there
  ResidentList weights;
  ScratchShape scratch;  // no step's is larger
  // By PageKind. A slot holds the start of a page's body, as far as those sublayers reach.
  std::array<GpuPieces, 3> page_slots{};
  uint32_t table_entries = 0;  // the most pages in a step, with a shared one counted for each sequence

  std::vector<uint32_t> first_expert;  // for each sublayer, its first's number among `experts`, or kNoExperts
  uint32_t experts = 0;
  GpuPieces expert_slots{};
};

}  // namespace plimsoll
