#pragma once

#include <memory>

#include "gpu/accelerator.h"
#include "gpu/gpu_step.h"
#include "model/cpu/cpu_device.h"

namespace plimsoll {

// What the plan decided.
struct GpuSetup {
  Placement placement;
  uint32_t rows = 1;         // the most in a step
  uint64_t table_pages = 0;  // the most in a step, counting a shared page once for each of its sequences
  Bytes pool;                // shared by context pages and cached experts
};

// From the routines that allocate them. The GPU's one allocation is the first three, and then the pool.
struct GpuSizes {
  Bytes weights, scratch, transit;
  Bytes largest_buffer;  // within the scratch
  Bytes page, all_experts;
  Bytes host;  // mapped on the host, whatever the setup's rows and pool
  Bytes heap;

  Bytes fixed() const { return weights + scratch + transit; }
};

GpuSizes gpu_sizes(const ModelSpec& spec, const PageLayout& layout, const GpuSetup& setup);

// Runs the placed blocks on a GPU, and the others on the CPU.
class GpuDevice : public Device {
 public:
  // Reads the dense weights, and as many experts as the pool holds.
  virtual Status load(ReadProgress progress) = 0;
  virtual bool holds_expert(uint32_t layer, uint32_t expert) const = 0;
};

Result<std::unique_ptr<GpuDevice>> make_gpu_device(const Resources& resources, GpuSetup setup,
                                                   std::unique_ptr<Accelerator> gpu);

}  // namespace plimsoll
