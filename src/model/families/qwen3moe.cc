#include <algorithm>

#include "model/families/attention.h"
#include "model/families/feed_forward.h"

namespace plimsoll::families {
namespace {

// Only config.json can say so; in a GGUF every layer has experts.
bool is_dense(const Layer& layer) {
  const uint32_t step = layer.settings.count_or({"", "decoder_sparse_step"}, kMostLayers, 1);
  const std::vector<double> listed = layer.settings.numbers({"", "mlp_only_layers"});
  return (layer.index + 1) % step != 0 || std::ranges::count(listed, static_cast<double>(layer.index)) > 0;
}

void read_blocks(const Layer& layer, LayerSpec& spec) {
  spec.attention = read_gqa(layer, {.norm = QueryKeyNorm::kPerHead});
  if (is_dense(layer)) {
    spec.feed_forward = read_dense(layer);
    return;
  }
  // GGUF has no key for it, and always means it.
  const bool renormalize = layer.settings.is_gguf() || layer.settings.flag_or({"", "norm_topk_prob"}, false);
  spec.feed_forward =
      read_moe(layer, {.width = {"expert_feed_forward_length", "moe_intermediate_size"}, .renormalize = renormalize});
}

}  // namespace

extern const Family kQwen3Moe{.gguf_name = "qwen3moe", .model_type = "qwen3_moe", .read_blocks = read_blocks};

}  // namespace plimsoll::families
