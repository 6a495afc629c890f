#pragma once

#include <cmath>

namespace plimsoll {

inline float sigmoid_of(float value) { return 1 / (1 + std::exp(-value)); }
inline float softplus(float value) { return value > 20 ? value : std::log1p(std::exp(value)); }

}  // namespace plimsoll
