#include "model/cpu/step.h"

#include "kernels/activations.h"
#include "kernels/vector_ops.h"

namespace plimsoll {

void Step::normalize(const StoredMatrix& norm, InputFormats formats) const {
  const float* gains = weights.floats(norm);
  pool.for_each(rows, [&](uint32_t row) {
    rms_norm(residual[row], gains, spec.width, spec.norm_epsilon, normed[row]);
    normed.quantize(row, spec.width, formats);
  });
}

void Step::add_branch(const JoinSpec& join, const StoredMatrix& bias) const {
  const float* offsets = weights.floats(bias);
  pool.for_each(rows, [&](uint32_t row) {
    if (offsets != nullptr) add_scaled(offsets, 1, spec.width, branch[row]);
    add_branch_row(join, row);
  });
}

void Step::add_branch_row(const JoinSpec& join, uint32_t row) const {
  rescale_row(join.residual, residual[row]);
  rescale_row(join.branch, branch[row]);
  add_scaled(branch[row], spec.residual_scale, spec.width, residual[row]);
}

void Step::rescale_row(const Rescaling& rescaling, float* values) const {
  if (!rescaling.scale.present()) return;
  rescale(values, weights.floats(rescaling.bias), weights.floats(rescaling.scale), spec.width);
}

void Step::for_each_run(uint32_t parts, FunctionRef<void(const Run&, uint32_t)> work) const {
  // Sequences take turns, so that a long one is spread over all the threads' ranges.
  const auto segments = static_cast<uint32_t>(batch.size());
  pool.for_each(segments * parts, [&](uint32_t task) {
    const uint32_t index = task % segments;
    const Run run{rows_of(batch.first(index)), rows_of(batch.subspan(index, 1)), batch[index].state_block};
    if (run.count > 0) work(run, task / segments);
  });
}

}  // namespace plimsoll
