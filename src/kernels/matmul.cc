#include "kernels/matmul.h"

#include "base/errors.h"
#include "kernels/matmul_schemes.h"

namespace plimsoll {

void matmul(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  CHECK(inputs.count <= kMatmulMostTokens);
  switch (input_format(weights.type)) {
    case InputFormat::kFloat:
      return matmul_float(weights, inputs, out, out_stride);
    case InputFormat::kScalePer32:
      return matmul_block32(weights, inputs, out, out_stride);
    case InputFormat::kScalePer256:
      return matmul_block256(weights, inputs, out, out_stride);
  }
}

}  // namespace plimsoll
