#pragma once

#include "model/needs.h"
#include "model/step.h"

namespace plimsoll::modeling {

// A learnt row for each position, and one that all share.
struct Positions {
  StoredMatrix table, shared;

  struct Scratch {};

  void needs(Needs& needs) const { needs.add_vectors({table, shared}); }
  static Scratch carve(ScratchArena& /*arena*/) { return {}; }
  Status run(const Step& step, const Scratch& /*scratch*/) const {
    step.device.look_up_positions(table, step.output);
    step.device.add_bias(step.output, shared);
    return {};
  }
};

}  // namespace plimsoll::modeling
