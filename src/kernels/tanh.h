// Nonlinearities on one row of floats that are defined by tanh.
#pragma once

#include <cstdint>

namespace plimsoll {

// gate = gelu(gate) * up, with GELU in its tanh form.
void geglu(float* gate, const float* up, uint32_t count);

// values = cap * tanh(values / cap)
void soft_cap(float* values, uint32_t count, float cap);

}  // namespace plimsoll
