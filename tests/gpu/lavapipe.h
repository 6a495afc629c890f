// Engines on Mesa's software device, which tests also dress as a card with memory of its own, or make fail.
#pragma once

#include "compute/vulkan/gpu_device.h"
#include "engine/engine_parts.h"
#include "plan/gpu_plan.h"
#include "support/test_engine.h"

namespace plimsoll {

inline constexpr const char* kLavapipe = "llvmpipe";

class OnLavapipe : public testing::Test {
 protected:
  void TearDown() override {
    gpu_.vk = vk_;
    gpu_.adapter = adapter_;
    gpu_.idle.used = {};
  }

  void pose_as_discrete() {
    gpu_.adapter.info.kind = GpuKind::kDiscrete;
    gpu_.idle.used = KiB(128);
  }

  static Options on_gpu(Options options = roomy_options(), Bytes limit = MiB(192)) {
    options.memory = *options.memory + GiB(2);
    options.gpu = kLavapipe;
    options.gpu_memory = limit;
    return options;
  }

  // The least limit, in steps of an allocation's granule, whose plan passes.
  static Bytes least_limit(const Model& model, const Options& options, FunctionRef<bool(const Plan&)> passes) {
    uint64_t failing = 0, passing = MiB(192).count() / GpuMemory::kGranule;
    while (passing - failing > 1) {
      const uint64_t middle = (failing + passing) / 2;
      const Plan plan = must(make_plan(model, on_gpu(options, Bytes(GpuMemory::kGranule) * middle)));
      (plan.fits() && passes(plan) ? passing : failing) = middle;
    }
    return Bytes(GpuMemory::kGranule) * passing;
  }

  static uint64_t launches(Engine& engine, Shader shader) {
    return engine.parts().runner->gpu()->counters().launches[static_cast<size_t>(shader)];
  }

  Gpu& gpu_ = *must(open_and_test_gpu(kLavapipe, {})).gpu;
  const Vulkan vk_ = gpu_.vk;
  const Adapter adapter_ = gpu_.adapter;
};

inline std::vector<float> cpu_logits(const Model& model, std::span<const Token> tokens,
                                     const Options& options = roomy_options()) {
  Engine engine = must(Engine::load(model, options));
  return all_logits(engine, tokens);
}

}  // namespace plimsoll
