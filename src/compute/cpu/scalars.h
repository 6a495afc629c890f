// Functions of one float, in operations that a GPU repeats exactly (vulkan/shaders/arithmetic.glsl).
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/activations.h"

namespace plimsoll {

inline float sigmoid_of(float value) { return 1 / (1 + exponential(std::min(-value, 80.0F))); }

// max(x, 0) + log(1 + small), and that logarithm is 2 atanh(small / (small + 2)).
inline float softplus(float value) {
  const float small = exponential(std::max(-std::abs(value), -80.0F)), ratio = small / (small + 2);
  float series = 0;
  for (int n = 15; n > 0; n -= 2) series = std::fma(series, ratio * ratio, 1 / static_cast<float>(n));
  return std::fma(ratio + ratio, series, std::max(value, 0.0F));
}

}  // namespace plimsoll
