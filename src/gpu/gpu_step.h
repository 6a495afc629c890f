// What the GPU's blocks share during one forward step.
#pragma once

#include "gpu/accelerator.h"
#include "gpu/gpu_weights.h"
#include "gpu/placement.h"
#include "model/cpu/mlp_block.h"

namespace plimsoll {

// The longest step on a GPU. The host's own buffers for it are small, and always sized for this many rows.
inline constexpr uint32_t kMostGpuRows = 2048;

// Where a block takes its buffers from.
struct Arenas {
  Arena& gpu;
  Arena& host;
};

struct GpuStep {
  Accelerator& gpu;
  const Step& host;  // the same step, as the CPU sees it
  const GpuWeights& weights;
  Rows residual;
  Activations normed;  // a block's input
  Rows branch;         // a block's output

  Area area(Rows at, uint32_t columns) const { return {at, host.rows, columns}; }
  Product product(const StoredMatrix& matrix, const Activations& input, Rows out) const {
    return {weights.matrix(matrix), input.input(matrix.type, host.rows), out};
  }
  void multiply(std::initializer_list<Product> products) const { gpu.multiply(std::span(products)); }
  void quantize(const Activations& values, uint32_t rows, uint32_t columns, InputFormats formats) const;
  // normed = rms_norm(residual), also in the given quantised forms.
  void normalize(const StoredMatrix& norm, InputFormats formats) const;
  // residual += residual_scale * sum
  void add_to_residual(Branch sum) const;
};

// Runs dense feed-forward layers, shared experts and groups of routed experts.
class GpuMlpBlock {
 public:
  static constexpr size_t kMostJobs = Accelerator::kMostProducts / 2;

  // `rows` is the most that one call's jobs have together.
  static GpuMlpBlock carve(Arena& arena, uint64_t rows, uint32_t hidden_width);

  // The jobs are of one shape and type, and `step.normed` is already quantised for them.
  void run(const GpuStep& step, std::span<const MlpJob> jobs) const;

 private:
  Activations hidden_;
  Rows up_;
};

}  // namespace plimsoll
