// GLM-4.5, 4.6 and 4.7.
#include "model/blocks/gqa.h"
#include "model/families/deepseek_experts.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

uint32_t read_rotated_size(Settings& settings, uint32_t width) { return read_rotated_part(settings, width, 0.5); }

Sublayers read_layer(const Layer& layer) {
  const bool normed = layer.settings.flag_or({"", "use_qk_norm"}, layer.tensors.has(layer.path("attn_q_norm.weight")));
  const Gqa attention = read_gqa(layer, {.norm = normed ? QueryKeyNorm::kPerHead : QueryKeyNorm::kNone,
                                         .bias = AttentionBias::kAsConfiguredButOutput});
  return pre_norm_layer(layer, {attention, read_deepseek_feed_forward(layer, RouterScore::kSigmoid)},
                        {.feed_forward_norm = kPostAttentionNorm});
}

}  // namespace

extern const Family kGlm4Moe{
    .gguf_name = "glm4moe",
    .model_type = "glm4_moe",
    .rope = {.read_size = read_rotated_size},
    .read_layer = read_layer,
};

}  // namespace plimsoll::modeling
