#pragma once

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// A mixture of experts whose router is a small network, which also sees its input in the layer below.
struct NetRoutedMoe {
  StoredMatrix down, down_bias;
  StoredMatrix carry_scale;  // optional: it multiplies the input of the layer below, which is added to this one's
  StoredMatrix norm;
  StoredMatrix first, first_bias, second, second_bias;  // each is followed by GELU
  StoredMatrix last;
  Experts experts;

  struct Scratch {
    DeviceFloats even, odd;  // the network's layers write them by turns
    DeviceFloats logits;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

NetRoutedMoe read_net_routed_moe(const Layer& layer);

}  // namespace plimsoll::modeling
