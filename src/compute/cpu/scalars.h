#pragma once

#include "base/portable_math.h"

namespace plimsoll {

inline float sigmoid_of(float value) { return 1 / (1 + portable::exp(-value)); }
inline float softplus(float value) {
  return value > 20 ? value : static_cast<float>(portable::log1p(portable::exp(value)));
}

}  // namespace plimsoll
