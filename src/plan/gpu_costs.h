#pragma once

#include "gpu/gpu_device.h"
#include "plimsoll/plan.h"

namespace plimsoll {

// What goes on the GPU, and what that takes on both sides. It depends on the context but not on the host's memory.
// Without Options::gpu_memory nothing is placed, and every answer is one that constrains nothing.
class GpuCosts {
 public:
  // With no context given, plans for the longest that leaves every layer on the GPU, up to `longest_default`.
  GpuCosts(const ModelSpec& spec, const Options& options, uint32_t longest_default = 0);

  const Placement& placement() const { return placement_; }
  uint32_t context() const { return context_; }
  uint32_t max_context() const;
  std::vector<PlanItem> host_items() const;
  Bytes heap_bytes() const { return heap_; }
  // About what loading reads for the GPU.
  Bytes loaded_bytes() const { return loaded_; }

  // Refuses a limit that holds no part of the model.
  Status check_fit() const;
  bool fits_chunk(uint32_t rows) const;
  Bytes largest_buffer(uint32_t rows) const;
  bool streams_experts() const;

  GpuSetup setup(uint32_t rows) const;
  // Fills in the plan's GPU lines, and warns of what stays on the CPU.
  void describe(Plan& plan) const;

 private:
  GpuSetup setup_without_pool(const Placement& placement, uint32_t context, uint32_t rows) const;
  Bytes least(const Placement& placement, uint32_t context, uint32_t rows) const;
  Bytes least(const Placement& placement, uint32_t context) const;
  Placement first_stages(uint32_t stages) const { return Placement::of_first(stages, spec_); }
  void warn(Plan& plan) const;

  const ModelSpec& spec_;
  const Options& options_;
  PageLayout layout_;
  Bytes limit_;
  uint32_t context_;
  uint32_t stages_ = 0;
  Placement placement_;
  Bytes host_, heap_, loaded_;
};

}  // namespace plimsoll
