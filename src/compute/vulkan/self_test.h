// Drivers may round as they like, so no kernel is used before it has given the CPU's bits on this device.
#pragma once

#include <set>

#include "compute/vulkan/gpu.h"

namespace plimsoll {

// Which of the kernels a model could use, besides those for rows. Only they are compiled.
struct KernelNeeds {
  std::set<WeightType> types, transposed_types, expert_types;
  std::set<uint32_t> delta_sizes, attention_sizes;
  bool streams = false, latent_attention = false, convolution = false;
};

struct TestedGpu {
  Gpu* gpu = nullptr;
  Pipelines pipelines;                 // that passed
  std::vector<std::string> differing;  // in words
  // What the driver has taken so far, with a margin: of the process, of the heap in that, and of the GPU's own memory.
  Bytes host_overhead, heap_overhead, own_overhead;
  Bytes free;  // of the GPU's own memory, for this process

  bool multiplies(WeightType type) const { return pipelines.contains(kernel_for(Shader::kProductFew, type)); }
};

// `wanted` is as in choose_gpu(). Each kernel is tested once in a process.
Result<TestedGpu> open_and_test_gpu(const std::optional<std::string>& wanted, const KernelNeeds& needs);

}  // namespace plimsoll
