#include "model/cpu/draft_block.h"

#include <algorithm>

#include "kernels/vector_ops.h"

namespace plimsoll {

DraftBlock DraftBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  DraftBlock block;
  if (spec.drafting) block.halves_ = Activations::carve(arena, rows, 2 * spec.width);
  return block;
}

void DraftBlock::take_inputs(const Step& step, Batch batch) const {
  const ModelSpec& spec = step.spec;
  const float* gains = step.weights.floats(spec.draft->embedding_norm);
  step.pool.for_each(step.rows, [&](uint32_t row) {
    rms_norm(step.residual[row], gains, spec.width, spec.norm_epsilon, halves_[row]);
    std::fill_n(halves_[row] + spec.width, spec.width, 0.0F);
  });
  uint32_t first = 0;
  for (const Segment& segment : batch) {
    if (!segment.tokens.empty() && !segment.previous_state.empty()) {
      CHECK(segment.previous_state.size() == spec.width);
      take_state(step, segment.previous_state.data(), first);
    }
    first += static_cast<uint32_t>(segment.tokens.size());
  }
}

void DraftBlock::take_states(const Step& step, Batch batch) const {
  uint32_t first = 0;
  for (const Segment& segment : batch) {
    const uint32_t end = first + static_cast<uint32_t>(segment.tokens.size());
    for (uint32_t row = first + 1; row < end; ++row) take_state(step, step.normed[row - 1], row);
    first = end;
  }
}

void DraftBlock::take_state(const Step& step, const float* state, uint32_t row) const {
  const ModelSpec& spec = step.spec;
  rms_norm(state, step.weights.floats(spec.draft->state_norm), spec.width, spec.norm_epsilon,
           halves_[row] + spec.width);
}

void DraftBlock::join(const Step& step, Rows out) const {
  const StoredMatrix& matrix = step.spec.draft->join;
  step.pool.for_each(step.rows, [&](uint32_t row) { halves_.quantize(row, matrix.columns, {matrix.type}); });
  multiply_all(step.pool, {step.product(matrix, halves_, out)});
}

void copy_states(const Step& step, Batch batch) {
  const size_t width = step.spec.width;
  size_t end = 0;
  for (const Segment& segment : batch) {
    end += segment.tokens.size();
    const size_t count = segment.states.size() / width;
    CHECK(count <= segment.tokens.size());
    for (size_t i = 0; i < count; ++i) std::copy_n(step.normed[end - count + i], width, &segment.states[i * width]);
  }
}

}  // namespace plimsoll
