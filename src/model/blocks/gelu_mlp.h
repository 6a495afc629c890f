#pragma once

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// A feed-forward block with biases and no gate.
struct GeluMlp {
  StoredMatrix up, up_bias, down, down_bias;

  void needs(Needs& needs) const;
  DeviceFloats carve(ScratchArena& arena) const { return arena.take(up.rows); }
  Status run(const Step& step, const DeviceFloats& hidden) const;
};

GeluMlp read_gelu_mlp(const Layer& layer, Name up, Name down);

}  // namespace plimsoll::modeling
