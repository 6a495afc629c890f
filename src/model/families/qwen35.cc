// Qwen3-Next, and Qwen3.5, dense or with experts. For text, its rotation in sections is the usual one.
#include "model/blocks/delta_net.h"
#include "model/blocks/gqa.h"
#include "model/families/family.h"
#include "model/families/qwen_hybrid.h"

namespace plimsoll::modeling {
namespace {

using ReadFeedForward = Block (*)(const Layer&);

Block read_plain(const Layer& layer) { return read_dense(layer); }
Block read_routed(const Layer& layer) { return read_qwen_experts(layer, true); }
Block read_next_routed(const Layer& layer) {
  return read_qwen_experts(layer, layer.settings.flag_or({"", "norm_topk_prob"}, true));
}

Block read_attention(const Layer& layer) { return read_gqa(layer, {.norm = QueryKeyNorm::kPerHead, .gated = true}); }

Sublayers layer_of(const Layer& layer, const std::array<Block, 2>& blocks) {
  return pre_norm_layer(layer, blocks, {.feed_forward_norm = kPostAttentionNorm});
}

template <ReadFeedForward kRead, bool kByKeyHead = false>
Sublayers read_layer(const Layer& layer) {
  return layer_of(
      layer, {is_qwen_recurrent(layer) ? read_delta_net(layer, {.by_key_head = kByKeyHead}) : read_attention(layer),
              kRead(layer)});
}

template <ReadFeedForward kRead>
DraftSpec read_draft(const Layer& after_trunk) {
  const Layer layer = qwen_draft_layer(after_trunk);
  DraftSpec draft = read_qwen_draft_inputs(layer, 1);
  draft.sublayers = layer_of(layer, {read_attention(layer), kRead(layer)});
  draft.readout =
      PlainResidual{layer.tensors.norm(qwen_draft_path(layer, {"shared_head_norm", "norm"}) + ".weight", layer.width)};
  return draft;
}

}  // namespace

extern const Family kQwen3Next{
    .gguf_name = "qwen3next",
    .model_type = "qwen3_next",
    .has_mlx = false,
    .rope = {.read_size = read_qwen_rotated_size},
    .norms = StoredNorms::kLessOne,
    .read_layer = read_layer<read_next_routed, true>,
    .read_draft = read_draft<read_next_routed>,
};

extern const Family kQwen35{
    .gguf_name = "qwen35",
    .model_type = "qwen3_5_text",
    .multimodal_type = "qwen3_5",
    .rope = {.read_size = read_qwen_rotated_size},
    .norms = StoredNorms::kLessOneButInMlx,
    .read_layer = read_layer<read_plain>,
    .read_draft = read_draft<read_plain>,
};

extern const Family kQwen35Moe{
    .gguf_name = "qwen35moe",
    .model_type = "qwen3_5_moe_text",
    .multimodal_type = "qwen3_5_moe",
    .rope = {.read_size = read_qwen_rotated_size},
    .norms = StoredNorms::kLessOneButInMlx,
    .read_layer = read_layer<read_routed>,
    .read_draft = read_draft<read_routed>,
};

}  // namespace plimsoll::modeling
