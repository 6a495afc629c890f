#pragma once

#include "model/cpu/step.h"

namespace plimsoll {

// One SwiGLU network and the rows that pass through it.
struct MlpJob {
  MlpView weights;
  std::span<const uint32_t> picks;  // rows of the input; empty for its first `count`
  uint32_t count = 0;
  Rows out;
  // For a clamped expert. Its down_bias is left to the caller.
  const ClampedExperts* clamped = nullptr;
  const float *gate_bias = nullptr, *up_bias = nullptr;
};

// Runs dense feed-forward layers, shared experts and waves of routed experts.
class MlpBlock {
 public:
  static constexpr size_t kMostJobs = ExpertCache::kWaveExperts;

  // `rows` is the most that one call's jobs have together.
  static MlpBlock carve(Arena& arena, uint64_t rows, uint32_t hidden_width);

  // `input` is already quantised for each gate and up matrix.
  void run(ThreadPool& pool, const Activations& input, std::span<const MlpJob> jobs) const;

 private:
  Activations hidden_;
  Rows up_;
};

}  // namespace plimsoll
