// GLM-4.5, 4.6 and 4.7.
#include "model/families/attention.h"
#include "model/families/deepseek_experts.h"

namespace plimsoll::families {
namespace {

uint32_t read_rotated_size(Settings& settings, uint32_t width) { return read_rotated_part(settings, width, 0.5); }

void read_blocks(const Layer& layer, LayerSpec& spec) {
  const bool normed = layer.settings.flag_or({"", "use_qk_norm"}, layer.tensors.has(layer.path("attn_q_norm.weight")));
  spec.attention = read_gqa(layer, {.norm = normed ? QueryKeyNorm::kPerHead : QueryKeyNorm::kNone,
                                    .bias = AttentionBias::kAsConfiguredButOutput});
  spec.feed_forward = read_deepseek_feed_forward(layer, RouterScore::kSigmoid);
}

}  // namespace

extern const Family kGlm4Moe{
    .gguf_name = "glm4moe",
    .model_type = "glm4_moe",
    .rope = {.read_size = read_rotated_size},
    .gguf_feed_forward_norm = "post_attention_norm",
    .read_blocks = read_blocks,
};

}  // namespace plimsoll::families
