#pragma once

#include <vector>

#include "formats/stored_matrix.h"
#include "kernels/rope_style.h"

namespace plimsoll {

// Rotary position embedding. Its pairs are the first values of a head, and may be fewer than fill it.
struct Rope {
  static constexpr uint32_t kMostPairs = 256;

  RopeStyle style = RopeStyle::kHalves;
  std::vector<float> frequencies;  // radians per position for each rotated pair, with the config's scaling applied
  StoredMatrix divisors;           // optional: GGUF's rope_freqs, which divide those frequencies once loaded
  float magnitude = 1;             // multiplies cos and sin
  uint32_t run = 1;                // positions are rounded down to a multiple of this, for keys that pool such runs

  uint32_t pairs() const { return static_cast<uint32_t>(frequencies.size()); }
};

// LongRoPE has a second rotation for a context that is longer than the one the model was first trained on. It applies
// from position 0, so an engine chooses by its context, once.
struct LongRope {
  uint32_t short_context = 0;
  Rope rope;
};

}  // namespace plimsoll
