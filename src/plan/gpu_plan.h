#pragma once

#include "compute/vulkan/gpu_load.h"
#include "compute/vulkan/self_test.h"
#include "model/spec.h"
#include "plimsoll/plan.h"

namespace plimsoll {

struct Plan::GpuParts {
  GpuShare share;
  GpuLoad load;
};

struct GpuPlan {
  std::optional<Error> refusal;
  Bytes limit;
  std::vector<PlanItem> items, host_items;
  Bytes host_heap;
  std::vector<std::string> left_to_cpu;
  Plan::GpuParts parts;
};

KernelNeeds kernel_needs(const ModelSpec& spec);

// Pure. It does not depend on whether the model drafts, nor on a chunk that is below the default.
GpuPlan plan_gpu(const ModelSpec& spec, const Options& options, Bytes host_limit, const TestedGpu& gpu);

// `spec` without what `plan` puts on a GPU.
ModelSpec as_planned(ModelSpec spec, const Plan& plan);

}  // namespace plimsoll
