#include "model/cpu/step.h"

#include "kernels/vector_ops.h"

namespace plimsoll {

void Step::normalize(const StoredMatrix& norm, InputFormats formats) const {
  const float* gains = weights.floats(norm);
  pool.for_each(rows, [&](uint32_t row) {
    rms_norm(residual[row], gains, spec.width, spec.norm_epsilon, normed[row]);
    normed.quantize(row, spec.width, formats);
  });
}

void Step::add_branch(const StoredMatrix& bias) const {
  const float* offsets = weights.floats(bias);
  pool.for_each(rows, [&](uint32_t row) {
    if (offsets != nullptr) add_scaled(offsets, 1, spec.width, branch[row]);
    add_scaled(branch[row], spec.residual_scale, spec.width, residual[row]);
  });
}

}  // namespace plimsoll
