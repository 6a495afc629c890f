// Nonlinearities on one row of floats that are defined by tanh.
#pragma once

#include <cstdint>

namespace plimsoll {

// gate = gelu(gate) * up, with GELU in its tanh form.
void geglu(float* gate, const float* up, uint32_t count);

// values = cap * tanh(values / cap)
void soft_cap(float* values, uint32_t count, float cap);

struct SoftCaps {
  float gate, up;
};

// gate = soft_cap(gate) * sigmoid(gate) * soft_cap(up)
void capped_swiglu(float* gate, const float* up, uint32_t count, SoftCaps caps);
// The same for `count` pairs of a gate and an up. `out` may be `pairs`.
void capped_swiglu_of_pairs(const float* pairs, uint32_t count, SoftCaps caps, float* out);

}  // namespace plimsoll
