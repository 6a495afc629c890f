#include "compute/vulkan/self_test.h"

#include <fmt/format.h>

#include "base/machine.h"
#include "base/system.h"
#include "compute/vulkan/trial_steps.h"
#include "kernels/instruction_set.h"
#include "kernels/matmul.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

// Command buffers grow a little, and figures that are rounded to this seldom differ from one start to the next.
constexpr Bytes kMargin = MiB(16);
constexpr Bytes kUnreportedOverhead = MiB(256);

struct Check {
  std::string name;
  std::vector<Kernel> kernels;
  std::function<Trial::Step(Trial&)> prepare;
};

std::vector<Kernel> product_kernels(WeightType type) {
  std::vector kernels{kernel_for(Shader::kProductFew, type), kernel_for(Shader::kProductMany, type)};
  if (input_format(type) != InputFormat::kFloat) kernels.push_back({Shader::kQuantize});
  return kernels;
}

std::vector<Check> checks_for(const KernelNeeds& needs) {
  using enum Shader;
  std::vector<Check> checks{{"activations", {{kValues}}, try_values},
                            {"norms", {{kNorm}}, try_norms},
                            {"rotary embedding", {{kRotate}}, try_rotation}};
  if (needs.streams) checks.push_back({"residual streams", {{kStreams}, {kWeighStreams}}, try_streams});
  for (const uint32_t size : needs.attention_sizes) {
    checks.push_back({fmt::format("attention on heads of up to {}", size),
                      {{kStore}, {kAttentionFew, size}, {kAttentionMany, size}},
                      [=](Trial& trial) { return try_attention(trial, size); }});
  }
  if (needs.latent_attention)
    checks.push_back({"latent attention", {{kStore}, {kLatentAttention}}, try_latent_attention});
  if (needs.convolution) checks.push_back({"convolution", {{kConvolve}}, try_convolution});
  for (const uint32_t size : needs.delta_sizes) {
    if (size > shader::kLargestDeltaHead) continue;
    checks.push_back({fmt::format("the delta rule on heads of {}", size), {{kDeltaRule, size}}, [=](Trial& trial) {
                        return try_delta_rule(trial, size);
                      }});
  }
  const auto add_for = [&](const std::set<WeightType>& types, std::string_view what, auto kernels_for, auto prepare) {
    for (const WeightType type : types) {
      if (!has_gpu_kernels(type)) continue;
      checks.push_back({fmt::format("{} {}", info(type).name, what), kernels_for(type),
                        [=](Trial& trial) { return prepare(trial, type); }});
    }
  };
  add_for(needs.types, "products", product_kernels, try_products);
  add_for(
      needs.transposed_types, "transposed products",
      [](WeightType type) { return std::vector{kernel_for(kProductTransposed, type)}; }, try_transposed_product);
  const auto expert_kernels = [](WeightType type) {
    std::vector kernels = product_kernels(type);
    kernels.insert(kernels.end(), {{kActivate}, {kCombine}});
    return kernels;
  };
  add_for(needs.expert_types, "experts", expert_kernels, try_experts);
  return checks;
}

Status run_checks(const KernelNeeds& needs, TestedGpu& tested) {
  Gpu& gpu = *tested.gpu;
  for (const Check& check : checks_for(needs)) {
    Pipelines pipelines;
    for (const Kernel kernel : check.kernels) {
      TRY_ASSIGN(pipelines[kernel], gpu.pipeline_for(kernel));
    }
    if (!gpu.verdicts.contains(check.name)) {
      Trial trial;
      TRY_ASSIGN(gpu.verdicts[check.name], trial.agrees(gpu, pipelines, check.prepare(trial)));
    }
    gpu.verdicts[check.name] ? tested.pipelines.merge(pipelines) : tested.differing.push_back(check.name);
  }
  return {};
}

Bytes with_margin(Bytes measured) { return measured.rounded_up(kMargin.count()) + kMargin; }

}  // namespace

Result<TestedGpu> open_and_test_gpu(const std::optional<std::string>& wanted, const KernelNeeds& needs) {
  if (!fuses_products()) {
    return bad_usage("this processor lacks fused multiply-add, so no GPU gives its bits; leave out {} and {}",
                     name_of(Setting::kGpu), name_of(Setting::kGpuMemory));
  }
  static std::mutex mutex;
  static Bytes resident, heap;
  const std::lock_guard lock(mutex);
  const Bytes resident_before = resident_bytes(), heap_before = malloc_bytes();
  TestedGpu tested;
  TRY_ASSIGN(tested.gpu, Gpu::open(wanted));
  Gpu& gpu = *tested.gpu;
  const size_t verdicts = gpu.verdicts.size();
  TRY(run_checks(needs, tested));
  if (gpu.verdicts.size() > verdicts) {
    trim_malloc();
    resident += resident_bytes() - resident_before;
    heap += malloc_bytes() - heap_before;
  }
  // Later on, this would count what engines hold. A software device reports the whole machine's use.
  if (verdicts == 0) {
    gpu.idle = gpu.budget().value_or(Gpu::Budget{kUnreportedOverhead, gpu.info().memory});
    gpu.idle.used = gpu.info().kind == GpuKind::kSoftware ? Bytes() : with_margin(gpu.idle.used);
  }
  tested.host_overhead = with_margin(resident);
  tested.heap_overhead = heap;
  tested.own_overhead = gpu.idle.used;
  tested.free = gpu.idle.allowed;
  return tested;
}

}  // namespace plimsoll
