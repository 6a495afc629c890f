#include "model/cpu/mlp_block.h"

#include <array>

#include "kernels/activations.h"
#include "kernels/vector_ops.h"
#include "model/cpu/products.h"

namespace plimsoll {
namespace {

// Leaves the result in `gate`.
void activate(const MlpJob& job, float* gate, float* up) {
  const uint32_t width = job.weights.down.columns;
  if (job.clamped == nullptr) return swiglu(gate, up, width);
  add_scaled(job.gate_bias, 1, width, gate);
  add_scaled(job.up_bias, 1, width, up);
  const Clamp clamp{job.clamped->limit, job.clamped->sharpness};
  if (!job.clamped->interleaved) return clamped_swiglu(gate, up, width, clamp);
  clamped_swiglu_of_pairs(gate, width / 2, clamp, gate);
  clamped_swiglu_of_pairs(up, width / 2, clamp, gate + width / 2);
}

}  // namespace

MlpBlock MlpBlock::carve(Arena& arena, uint64_t rows, uint32_t hidden_width) {
  MlpBlock block;
  block.hidden_ = Activations::carve(arena, hidden_width == 0 ? 0 : rows, hidden_width);
  block.up_ = Rows::carve(arena, hidden_width == 0 ? 0 : rows, hidden_width);
  return block;
}

void MlpBlock::run(ThreadPool& pool, const Activations& input, std::span<const MlpJob> jobs) const {
  CHECK(jobs.size() <= kMostJobs);
  std::array<Product, 2 * kMostJobs> widening;
  std::array<Product, kMostJobs> narrowing;
  uint32_t rows = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const MlpJob& job = jobs[i];
    const auto input_for = [&](const WeightView& weights) {
      return job.picks.empty() ? input.input(weights.type, job.count) : input.input(weights.type, job.picks);
    };
    widening[2 * i] = {job.weights.gate, input_for(job.weights.gate), hidden_.floats().from(rows)};
    widening[2 * i + 1] = {job.weights.up, input_for(job.weights.up), up_.from(rows)};
    narrowing[i] = {job.weights.down, hidden_.input(job.weights.down.type, 0).slice(rows, job.count), job.out};
    rows += job.count;
  }

  multiply_all(pool, std::span(widening).first(2 * jobs.size()));
  pool.for_each(rows, [&](uint32_t row) {
    const MlpJob* job = jobs.data();
    for (uint32_t end = job->count; end <= row; end += job->count) ++job;
    const WeightView& down = job->weights.down;
    activate(*job, hidden_[row], up_[row]);
    hidden_.quantize(row, down.columns, {down.type});
  });
  multiply_all(pool, std::span(narrowing).first(jobs.size()));
}

}  // namespace plimsoll
