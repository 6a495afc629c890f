// Laguna. Its full and its sliding layers differ in their rotation and in their number of heads.
#include "model/blocks/gqa.h"
#include "model/families/deepseek_experts.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr Name kWindow{"attention.sliding_window", "sliding_window"};

uint32_t read_rotated_size(Settings& settings, uint32_t width) {
  return read_rotated_part(settings, width,
                           settings.positive_or({"", "rope_parameters.full_attention.partial_rotary_factor"}, 1));
}

constexpr RopeOptions kRope{.per_layer_type = true, .read_size = read_rotated_size};

std::vector<Rope> read_ropes(Settings& settings, Tensors& tensors, uint32_t width) {
  Rope full = read_rope(settings, tensors, kRope, read_rotated_size(settings, width));
  // In this family the key is always transformers' attention_factor, even where it is 1.
  full.magnitude = static_cast<float>(settings.positive_or({"rope.scaling.yarn_attn_factor", ""}, full.magnitude));
  return {full, read_sliding_rope(settings, read_head_size(settings, width))};
}

bool slides(const Layer& layer) {
  if (layer.settings.count_or(kWindow, kMostContext, 0) == 0) return false;
  if (layer.settings.is_gguf()) return is_sliding(layer, 4, FullLayer::kFirst);
  return is_layer_marked(layer, "sliding_attention", {"full_attention"}, false);
}

Gqa read_attention(const Layer& layer) {
  constexpr Name kHeadsByLayer{"attention.head_count", "num_attention_heads_per_layer"};
  Settings& settings = layer.settings;
  const KvShape shape{
      settings.count(kKvHeads, kMostHeads), read_head_size(settings, layer.width),
      settings.count_of_layer(settings.has(kHeadsByLayer) ? kHeadsByLayer : kHeads, layer.index, kMostHeads)};
  Gqa gqa = read_gqa(layer, {.norm = QueryKeyNorm::kPerHead, .shape = shape});
  const std::string gate = layer.weight({"attn_gate", "self_attn.g_proj"});
  const bool by_value = layer.tensors.rows_of(gate, kMostWidth) == gqa.heads * gqa.head_size;
  gqa.softplus_gate = true;
  gqa.gate = layer.tensors.matrix(gate, gqa.heads * (by_value ? gqa.head_size : 1), layer.width);
  if (slides(layer)) {
    gqa.window = settings.count(kWindow, kMostContext);
    gqa.rope = 1;
  }
  return gqa;
}

Sublayers read_layer(const Layer& layer) {
  Settings& settings = layer.settings;
  settings.require_neutral({"", "moe_router_logit_softcapping"}, 0, "capping the router's logits");
  if (constexpr Name kOnInput{"", "moe_apply_router_weight_on_input"}; settings.flag_or(kOnInput, false)) {
    settings.refuse("{} asks for weighing the experts' input, which is not supported", settings.key(kOnInput));
  }
  const uint32_t shared_width =
      settings.count({"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}, kMostWidth);
  return pre_norm_layer(
      layer, {read_attention(layer), read_deepseek_feed_forward(layer, RouterScore::kSigmoid, {}, shared_width)});
}

constexpr auto kSettings = std::to_array<Spelling>({{"routed_scaling_factor", "moe_routed_scaling_factor"}});
constexpr auto kTensors = std::to_array<Spelling>({
    {"mlp.gate.e_score_correction_bias", "mlp.experts.e_score_correction_bias"},
    {"mlp.shared_experts", "mlp.shared_expert"},
});

}  // namespace

extern const Family kLaguna{
    .gguf_name = "laguna",
    .model_type = "laguna",
    .has_mlx = false,
    .rope = kRope,
    .reads_windows = true,
    .setting_spellings = kSettings,
    .tensor_spellings = kTensors,
    .read_layer = read_layer,
    .read_ropes = read_ropes,
};

}  // namespace plimsoll::modeling
