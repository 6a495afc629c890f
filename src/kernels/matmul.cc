#include "kernels/matmul.h"

#include "base/errors.h"
#include "kernels/matmul_schemes.h"

namespace plimsoll::PLIMSOLL_PRODUCTS {

void matmul(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  CHECK(inputs.count <= kMatmulMostTokens);
  switch (weights.type) {
    using enum WeightType;
    case F32:
    case F16:
    case BF16:
      return matmul_float(weights, inputs, out, out_stride);
    case Q8_0:
    case Q4_0:
    case Q4_1:
    case Q5_0:
    case Q5_1:
    case IQ4_NL:
    case MXFP4:
    case Q2_0:
    case NVFP4:
      return matmul_block32(weights, inputs, out, out_stride);
    case Q4_K:
    case Q5_K:
    case Q6_K:
      return matmul_block256(weights, inputs, out, out_stride);
    case Q2_K:
    case Q3_K:
    case IQ4_XS:
      return matmul_low_bits(weights, inputs, out, out_stride);
    case IQ1_S:
    case IQ1_M:
    case IQ2_XXS:
    case IQ2_XS:
    case IQ2_S:
    case IQ3_XXS:
    case IQ3_S:
      return matmul_codebook(weights, inputs, out, out_stride);
    case INT8_ROW:
    case INT4_ROW:
    case INT4_GROUPED:
      return matmul_colibri(weights, inputs, out, out_stride);
    case MXFP4_SPLIT:
      return matmul_split_mxfp4(weights, inputs, out, out_stride);
    case AFFINE4_F16:
    case AFFINE4_BF16:
    case AFFINE4_F32:
    case AFFINE8_F16:
    case AFFINE8_BF16:
    case AFFINE8_F32:
      return matmul_affine(weights, inputs, out, out_stride);
  }
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
