#pragma once

#include <array>

#include "model/blocks/gqa.h"
#include "model/blocks/short_convolution.h"

namespace plimsoll::modeling {

// Inkling's attention. Nothing rotates: each head makes coefficients for a table of biases by distance, and its own
// sink. Keys, values and the result go through short convolutions.
struct RelativeAttention {
  // The carried rows that keys and values are made from, if they have inputs of their own.
  static constexpr std::array<std::string_view, 2> kOwnInputs{"key input", "value input"};

  struct KeysOrValues {
    StoredMatrix projection;
    StoredMatrix added_taps;  // optional: gives each head's
    ShortConvolution convolution;
  };
  // Each value is scaled, and then each head is shortened to `longest` at most.
  struct Clipped {
    StoredMatrix projection, scales;
    float longest = 0;
  };

  uint32_t heads = 0, kv_heads = 0, head_size = 0;
  uint32_t window = 0;  // as in Gqa
  bool has_own_inputs = false;
  Clipped queries, coefficients;  // keys are as long as queries at most
  std::array<KeysOrValues, 2> stored;
  StoredMatrix table, sinks, gate, output;
  ShortConvolution output_convolution;
  // Without a window, queries and coefficients grow with the position; see Device::scale_by_position().
  uint32_t growth_onset = 0;
  float growth = 0;

  struct Scratch {
    DeviceFloats queries, coefficients, sinks, gates;
    std::array<DeviceFloats, 2> stored;
    DeviceFloats added_taps, attended;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

// `window` is 0 for a full layer.
RelativeAttention read_relative_attention(const Layer& layer, const KvShape& shape, uint32_t window);

}  // namespace plimsoll::modeling
