#pragma once

#include "kernels/matmul.h"

namespace plimsoll {

// One row of weights as floats. Plain scalar code: it serves embeddings and norms, and the tests as matmul's twin.
void decode_row(const WeightView& weights, uint32_t row, float* out);

struct Group {
  float scale = 0, minimum = 0;
};

// A group of the first row, for a type whose separate scales are floats.
Group decode_group(const WeightView& row, uint32_t index);

}  // namespace plimsoll
