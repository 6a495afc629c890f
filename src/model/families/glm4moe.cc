// GLM-4.5, 4.6 and 4.7.
#include "model/families/attention.h"
#include "model/families/deepseek_experts.h"

namespace plimsoll::families {
namespace {

uint32_t read_rotated_size(Settings& settings, uint32_t width) {
  constexpr uint32_t kStep = 8;
  const uint32_t head_size = read_head_size(settings, width);
  const double share = settings.positive_or({"", "rope_parameters.partial_rotary_factor"},
                                            settings.positive_or({"", "partial_rotary_factor"}, 0.5));
  const double size = settings.is_gguf() ? settings.count({"rope.dimension_count", ""}, head_size) : head_size * share;
  if (size >= kStep && size <= head_size && static_cast<uint32_t>(size) % kStep == 0)
    return static_cast<uint32_t>(size);
  settings.refuse("{} asks to rotate {} values of each head, but that must be a multiple of {} up to {}",
                  settings.key({"rope.dimension_count", "partial_rotary_factor"}), size, kStep, head_size);
  return kStep;
}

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
