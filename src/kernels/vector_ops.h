// Operations on one row of floats. `out` may be the input.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/rope_style.h"

namespace plimsoll {

void rms_norm(const float* values, const float* weights, uint32_t count, float epsilon, float* out);

// total += factor * values
void add_scaled(const float* values, float factor, uint32_t count, float* total);

// gate = silu(gate) * up
void swiglu(float* gate, const float* up, uint32_t count);

// For one position: a cosine for each frequency, then a sine for each, all times `magnitude`.
void fill_rotation(std::span<const float> frequencies, int32_t position, float magnitude, float* rotation);

// Rotates the first 2 * pairs values of a head; `pairs` is a multiple of 4.
void rotate(float* head, const float* rotation, uint32_t pairs, RopeStyle style);

}  // namespace plimsoll
