// MiniMax M2, up to M2.7.
#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

uint32_t read_rotated_size(Settings& settings, uint32_t width) {
  const uint32_t head_size = read_head_size(settings, width);
  return read_rotated_part(settings, width,
                           1.0 * settings.count_or({"", "rotary_dim"}, head_size, head_size) / head_size);
}

Moe read_experts(const Layer& layer) {
  Settings& settings = layer.settings;
  if (settings.count_or({"expert_gating_func", ""}, 2, 2) != 2 ||
      settings.text_or({"", "scoring_func"}, "sigmoid") != "sigmoid") {
    settings.refuse("{} asks for a router other than sigmoid, which is not supported in this family",
                    settings.key({"expert_gating_func", "scoring_func"}));
  }
  Moe moe = read_moe(layer, {.renormalize = true, .checkpoint_layouts = kMixtralLayouts, .plain_router = false});
  moe.experts.score = RouterScore::kSigmoid;
  moe.experts.weight_scale = static_cast<float>(settings.positive_or({"expert_weights_scale", ""}, 1));
  const std::string fused = layer.path("mlp.e_score_correction_bias");
  const std::string usual = layer.path(settings.pick({"exp_probs_b.bias", "block_sparse_moe.e_score_correction_bias"}));
  moe.experts.choice_bias = layer.tensors.vector(layer.tensors.has(fused) ? fused : usual, moe.experts.count());
  return moe;
}

Sublayers read_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_gqa(layer, {.norm = QueryKeyNorm::kWholeProjection}), read_experts(layer)});
}

}  // namespace

extern const Family kMiniMaxM2{
    .gguf_name = "minimax-m2",
    .model_type = "minimax_m2",
    .has_mlx = false,
    .rope = {.default_base = 5e6, .read_size = read_rotated_size},
    .read_layer = read_layer,
};

}  // namespace plimsoll::modeling
