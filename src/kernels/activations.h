// Gates and nonlinearities on one row of floats, besides SwiGLU.
#pragma once

#include <cstdint>

namespace plimsoll {

// out = values * sigmoid(gates). `out` may be either input.
void gate_by_sigmoid(const float* values, const float* gates, uint32_t count, float* out);

struct Clamp {
  float limit;
  float sharpness;
};

// gate = g * sigmoid(sharpness * g) * (u + 1), where g is at most the limit and u is within it on both sides.
void clamped_swiglu(float* gate, const float* up, uint32_t count, Clamp clamp);
// The same for `count` pairs of g and u. `out` may be `pairs`.
void clamped_swiglu_of_pairs(const float* pairs, uint32_t count, Clamp clamp, float* out);

// NaN stays NaN.
void clamp(float* values, uint32_t count, float least, float most);

// The exact form, with the error function.
void gelu(float* values, uint32_t count);

// values = (values + bias) * scale
void rescale(float* values, const float* bias, const float* scale, uint32_t count);

// total += values * factors
void add_products(const float* values, const float* factors, uint32_t count, float* total);

// As the kernels compute it, but never subnormal.
float exponential(float value);
float sum_of_squares(const float* values, uint32_t count);
float sum_of_products(const float* a, const float* b, uint32_t count);
void multiply_by(float factor, float* values, uint32_t count);

}  // namespace plimsoll
