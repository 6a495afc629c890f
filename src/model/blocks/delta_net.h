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
  bool grouped_heads = false, logarithmic_rates = false;  // as in DeltaRule; both hold in a checkpoint, not in a GGUF
  StoredMatrix input;                                     // the queries, the keys and then the values
  StoredMatrix taps;                                      // of their causal convolution: a row for each, oldest first
  StoredMatrix strength, time_step, step_bias, rates;
  StoredMatrix norm, gate, output;

  struct Scratch {
    DeviceFloats inputs, gates, strengths, steps, results;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

DeltaNet read_delta_net(const Layer& layer);

}  // namespace plimsoll::modeling
