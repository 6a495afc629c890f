#pragma once

#include "model/blocks/gqa.h"

namespace plimsoll::modeling {

// Compressed convolutional attention (CCA). The joined queries and keys pass through two causal convolutions, and are
// then scaled to the length of a head of ones. The second half of a token's values comes from the token before.
struct Cca {
  Gqa attention;                            // its `value` gives the first half
  StoredMatrix channel_taps, channel_bias;  // a row of taps for each channel, oldest first
  StoredMatrix head_taps, head_bias;        // for each channel, the taps of every channel of its head
  bool matrix_per_tap = false;              // if so, `head_taps` is two matrices, the older tap's first
  StoredMatrix key_scales;                  // one for each KV head
  StoredMatrix delayed_value;

  struct Scratch {
    Gqa::Scratch attention;
    DeviceFloats convolved;  // the queries, then the keys
    DeviceFloats reached;    // for each channel, its values in the rows that the second convolution reaches
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

Cca read_cca(const Layer& layer);

}  // namespace plimsoll::modeling
