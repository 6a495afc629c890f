#include "compute/vulkan/shaders.h"

#include <algorithm>

#include "shader_code.h"

namespace plimsoll {

static_assert(std::size(compiled::kAll) == kShaderCount);

const ShaderCode& code_of(Shader shader) { return compiled::kAll[static_cast<size_t>(shader)]; }

bool has_gpu_kernels(WeightType type) {
  using enum WeightType;
  constexpr std::array kTypes{F32,  F16,  BF16, Q8_0, Q4_0,   Q4_1,   Q5_0,  Q5_1, Q2_K,
                              Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4, Q2_0};
  return std::ranges::count(kTypes, type) > 0;
}

}  // namespace plimsoll
