// Qwen3-Next, and Qwen3.5, dense or with experts. For text, its rotation in sections is the usual one.
#include "model/blocks/delta_net.h"
#include "model/blocks/gqa.h"
#include "model/families/family.h"
#include "model/families/qwen_hybrid.h"

namespace plimsoll::modeling {
namespace {

Block read_attention(const Layer& layer, const DeltaNetOptions& options = {}) {
  if (is_qwen_recurrent(layer)) return read_delta_net(layer, options);
  return read_gqa(layer, {.norm = QueryKeyNorm::kPerHead, .gated = true});
}

Sublayers read_dense_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_attention(layer), read_dense(layer)}, {.feed_forward_norm = kPostAttentionNorm});
}

Sublayers read_routed_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_attention(layer), read_qwen_experts(layer, true)},
                        {.feed_forward_norm = kPostAttentionNorm});
}

Sublayers read_next_layer(const Layer& layer) {
  const bool renormalize = layer.settings.flag_or({"", "norm_topk_prob"}, true);
  return pre_norm_layer(layer, {read_attention(layer, {.by_key_head = true}), read_qwen_experts(layer, renormalize)},
                        {.feed_forward_norm = kPostAttentionNorm});
}

}  // namespace

extern const Family kQwen3Next{
    .gguf_name = "qwen3next",
    .model_type = "qwen3_next",
    .has_mlx = false,
    .rope = {.read_size = read_qwen_rotated_size},
    .norms = StoredNorms::kLessOne,
    .read_layer = read_next_layer,
};

extern const Family kQwen35{
    .gguf_name = "qwen35",
    .model_type = "qwen3_5_text",
    .multimodal_type = "qwen3_5",
    .rope = {.read_size = read_qwen_rotated_size},
    .norms = StoredNorms::kLessOneButInMlx,
    .read_layer = read_dense_layer,
};

extern const Family kQwen35Moe{
    .gguf_name = "qwen35moe",
    .model_type = "qwen3_5_moe_text",
    .multimodal_type = "qwen3_5_moe",
    .rope = {.read_size = read_qwen_rotated_size},
    .norms = StoredNorms::kLessOneButInMlx,
    .read_layer = read_routed_layer,
};

}  // namespace plimsoll::modeling
