// For each group of kernels, a step that takes every way through them. Each first gives the trial its weights.
#pragma once

#include "compute/vulkan/trial.h"

namespace plimsoll {

Trial::Step try_values(Trial& trial);
Trial::Step try_norms(Trial& trial);
Trial::Step try_rotation(Trial& trial);
Trial::Step try_streams(Trial& trial);
Trial::Step try_products(Trial& trial, WeightType type);
Trial::Step try_transposed_product(Trial& trial, WeightType type);
Trial::Step try_experts(Trial& trial, WeightType type);
Trial::Step try_attention(Trial& trial, uint32_t largest_size);
Trial::Step try_latent_attention(Trial& trial);
Trial::Step try_convolution(Trial& trial);
Trial::Step try_delta_rule(Trial& trial, uint32_t size);

}  // namespace plimsoll
