#include "gpu/gpu_step.h"

#include <array>

namespace plimsoll {

void GpuStep::quantize(const Activations& values, uint32_t rows, uint32_t columns, InputFormats formats) const {
  const auto quantize_for = [&](WeightType type) {
    const InputRows blocks = values.input(type, rows);
    auto* out = reinterpret_cast<InputBlock*>(const_cast<std::byte*>(blocks.data));
    gpu.quantize({values.floats(), rows, columns}, input_format(type), out, blocks.stride_bytes / sizeof(InputBlock));
  };
  if (formats.per32) quantize_for(WeightType::Q8_0);
  if (formats.per256) quantize_for(WeightType::Q4_K);
}

void GpuStep::normalize(const StoredMatrix& norm, InputFormats formats) const {
  const ModelSpec& spec = host.spec;
  gpu.rms_norm(area(residual, spec.width), weights.floats(norm), spec.width, spec.norm_epsilon, normed.floats());
  quantize(normed, host.rows, spec.width, formats);
}

void GpuStep::add_to_residual(Branch sum) const {
  sum.scale = host.spec.residual_scale;
  gpu.add(sum, area(residual, host.spec.width));
}

GpuMlpBlock GpuMlpBlock::carve(Arena& arena, uint64_t rows, uint32_t hidden_width) {
  GpuMlpBlock block;
  block.hidden_ = Activations::carve(arena, hidden_width == 0 ? 0 : rows, hidden_width);
  block.up_ = Rows::carve(arena, hidden_width == 0 ? 0 : rows, hidden_width);
  return block;
}

void GpuMlpBlock::run(const GpuStep& step, std::span<const MlpJob> jobs) const {
  CHECK(jobs.size() <= kMostJobs);
  if (jobs.empty()) return;
  std::array<Product, 2 * kMostJobs> widening;
  std::array<Product, kMostJobs> narrowing;
  uint32_t rows = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const MlpJob& job = jobs[i];
    const auto input_for = [&](const WeightView& weights) {
      return job.picks.empty() ? step.normed.input(weights.type, job.count)
                               : step.normed.input(weights.type, job.picks);
    };
    widening[2 * i] = {job.weights.gate, input_for(job.weights.gate), hidden_.floats().from(rows)};
    widening[2 * i + 1] = {job.weights.up, input_for(job.weights.up), up_.from(rows)};
    narrowing[i] = {job.weights.down, hidden_.input(job.weights.down.type, 0).slice(rows, job.count), job.out};
    rows += job.count;
  }
  const WeightView& down = jobs.front().weights.down;
  step.gpu.multiply(std::span(widening).first(2 * jobs.size()));
  step.gpu.swiglu({hidden_.floats(), rows, down.columns}, up_);
  step.quantize(hidden_, rows, down.columns, {down.type});
  step.gpu.multiply(std::span(narrowing).first(jobs.size()));
}

}  // namespace plimsoll
