#pragma once

#include "kernels/matmul.h"

namespace plimsoll {

// One row of weights as floats. Plain scalar code: it serves embeddings and norms, and the tests as matmul's twin.
void decode_row(const WeightView& weights, uint32_t row, float* out);

}  // namespace plimsoll
