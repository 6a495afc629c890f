#pragma once

#include "kernels/matmul.h"

namespace plimsoll {

inline constexpr uint32_t kTransposedMostColumns = 640;

// out[token * out_stride + column] = the sum over rows of inputs[token][row] * weights[row][column]
//
// The inputs are floats whatever the weights' type, and the columns are a multiple of 32.
void matmul_transposed(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);

}  // namespace plimsoll
