#pragma once

#include "model/cpu/step.h"

namespace plimsoll {

// Makes the draft layer's input: for each row, its embedding joined with the state of the row before.
class DraftBlock {
 public:
  // Takes nothing unless the spec is drafting.
  static DraftBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // While step.residual holds the embeddings: takes them, and the state before each segment.
  void take_inputs(const Step& step, Batch batch) const;
  // While step.normed holds the trunk's states: takes those that have a next row in their segment.
  void take_states(const Step& step, Batch batch) const;
  void join(const Step& step, Rows out) const;

 private:
  void take_state(const Step& step, const float* state, uint32_t row) const;

  Activations halves_;
};

// From step.normed to each Segment::states.
void copy_states(const Step& step, Batch batch);

}  // namespace plimsoll
