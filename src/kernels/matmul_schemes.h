// The families of kernels behind matmul(), each compiled on its own. CMakeLists.txt names their namespace.
#pragma once

#include "kernels/matmul.h"

namespace plimsoll::PLIMSOLL_PRODUCTS {

void matmul_float(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);
void matmul_block32(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);
void matmul_block256(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);
void matmul_low_bits(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);
void matmul_codebook(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);
void matmul_colibri(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);
void matmul_split_mxfp4(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);
void matmul_affine(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
