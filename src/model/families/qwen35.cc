// Qwen3.5, dense or with experts. For text, its rotation in sections is the usual one.
#include "model/blocks/delta_net.h"
#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr MlpNames kCheckpointShared{"mlp.shared_expert.gate_proj.weight", "mlp.shared_expert.up_proj.weight",
                                     "mlp.shared_expert.down_proj.weight"};

uint32_t read_rotated_size(Settings& settings, uint32_t width) { return read_rotated_part(settings, width, 0.25); }

bool is_recurrent(const Layer& layer) {
  const std::vector<double> listed = layer.settings.numbers({"attention.recurrent_layers", ""});
  if (layer.index < listed.size()) return listed[layer.index] != 0;
  const uint32_t interval =
      layer.settings.count_or({"full_attention_interval", "full_attention_interval"}, kMostLayers, 4);
  return is_layer_marked(layer, "linear_attention", "full_attention", (layer.index + 1) % interval != 0);
}

Block read_attention(const Layer& layer) {
  if (is_recurrent(layer)) return read_delta_net(layer);
  return read_gqa(layer, {.norm = QueryKeyNorm::kPerHead, .gated = true});
}

Moe read_experts(const Layer& layer) {
  Moe moe = read_moe(layer, {.width = {"expert_feed_forward_length", "moe_intermediate_size"}, .renormalize = true});
  const uint32_t shared_width =
      layer.settings.count({"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}, kMostWidth);
  moe.shared = read_mlp(layer, layer.settings.is_gguf() ? kGgufShared : kCheckpointShared, shared_width);
  moe.shared_gate =
      layer.tensors.matrix(layer.weight({"ffn_gate_inp_shexp", "mlp.shared_expert_gate"}), 1, layer.width);
  return moe;
}

Sublayers read_dense_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_attention(layer), read_dense(layer)}, {.feed_forward_norm = kPostAttentionNorm});
}

Sublayers read_routed_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_attention(layer), read_experts(layer)}, {.feed_forward_norm = kPostAttentionNorm});
}

}  // namespace

extern const Family kQwen35{
    .gguf_name = "qwen35",
    .model_type = "qwen3_5_text",
    .multimodal_type = "qwen3_5",
    .rope = {.read_size = read_rotated_size},
    .norms = StoredNorms::kLessOneButInMlx,
    .read_layer = read_dense_layer,
};

extern const Family kQwen35Moe{
    .gguf_name = "qwen35moe",
    .model_type = "qwen3_5_moe_text",
    .multimodal_type = "qwen3_5_moe",
    .rope = {.read_size = read_rotated_size},
    .norms = StoredNorms::kLessOneButInMlx,
    .read_layer = read_routed_layer,
};

}  // namespace plimsoll::modeling
