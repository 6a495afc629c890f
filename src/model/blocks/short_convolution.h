#pragma once

#include "model/blocks/moe.h"

namespace plimsoll::modeling {

// A causal convolution that is added to its input, and divided by the root of the number of terms.
struct ShortConvolution {
  StoredMatrix taps;
  bool by_lag = false;  // as in Taps
  uint32_t length = 0;

  size_t channels() const { return size_t{taps.rows} * taps.columns / length; }
  size_t state_floats() const { return channels() * (length - 1); }
  void needs(Needs& needs) const;
  // `added` is as in Taps.
  void run(const Step& step, DeviceFloats values, StateFloats history, DeviceFloats added = {}) const;
};

// `name` is without the ending of a weight. Taps are added to a `dynamic` one.
ShortConvolution read_short_convolution(const Layer& layer, Name name, uint32_t channels, bool dynamic = false);

// A mixture of experts whose result goes through one.
struct ConvolvedMoe {
  Moe moe;
  ShortConvolution convolution;

  void needs(Needs& needs) const;
  Moe::Scratch carve(ScratchArena& arena) const { return moe.carve(arena); }
  Status run(const Step& step, const Moe::Scratch& scratch) const;
  void foresee(const Step& step, const Moe::Scratch& scratch) const { moe.foresee(step, scratch); }
};

}  // namespace plimsoll::modeling
