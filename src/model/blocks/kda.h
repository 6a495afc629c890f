#pragma once

#include <array>

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// Kimi Delta Attention: a delta net whose state decays by its own factor in each key channel.
struct Kda {
  // It gives a value for each channel, through `up` if that is present.
  struct Gate {
    StoredMatrix down, up;
  };

  uint32_t heads = 0, head_size = 0;
  float bound = 0;  // of the decay's logarithm
  bool logarithmic_rates = false;
  std::array<StoredMatrix, 3> inputs, taps;  // the queries', the keys' and the values'
  Gate forget, output_gate;
  StoredMatrix strength, step_bias, rates;
  StoredMatrix norm, output;

  struct Scratch {
    DeviceFloats inputs, strengths, low_steps, steps, low_gates, gates, results;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

// With `low_rank`, each gate is two matrices.
Kda read_kda(const Layer& layer, bool low_rank);

}  // namespace plimsoll::modeling
