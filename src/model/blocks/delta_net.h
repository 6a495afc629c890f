#pragma once

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// The gated delta net: a recurrent block, which keeps one matrix for each value head in place of any rows.
struct DeltaNet {
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t head_size = 0;
  bool grouped_heads = false, logarithmic_rates = false;  // as in DeltaRule
  StoredMatrix input;                                     // the queries, the keys and then the values
  StoredMatrix taps;                                      // of their causal convolution: a row for each, oldest first
  StoredMatrix strength, time_step, step_bias, rates;
  StoredMatrix norm, gate, output;
  bool sigmoid_gate = false;  // if not, the gate passes through SiLU
  // Qwen3-Next may have these in place of `input` and `gate`, and of `strength` and `time_step`. Each gives all that
  // belongs to one key head, and then the next.
  StoredMatrix input_and_gate, strength_and_step;

  struct Scratch {
    DeviceFloats inputs, gates, strengths, steps, results;
    DeviceFloats inputs_and_gates, strengths_and_steps;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

struct DeltaNetOptions {
  bool by_key_head = false;          // Qwen3-Next's layout
  bool may_gate_by_sigmoid = false;  // as config.json says; a GGUF has no key for it, and then always does
};

DeltaNet read_delta_net(const Layer& layer, const DeltaNetOptions& options = {});

}  // namespace plimsoll::modeling
