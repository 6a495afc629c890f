#include <algorithm>

#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

// Only config.json can say so; in a GGUF every layer has experts.
bool is_dense(const Layer& layer) {
  const uint32_t step = layer.settings.count_or({"", "decoder_sparse_step"}, kMostLayers, 1);
  const std::vector<double> listed = layer.settings.numbers({"", "mlp_only_layers"});
  return (layer.index + 1) % step != 0 || std::ranges::count(listed, static_cast<double>(layer.index)) > 0;
}

Block read_feed_forward(const Layer& layer) {
  if (is_dense(layer)) return read_dense(layer);
  // GGUF has no key for it, and always means it.
  const bool renormalize = layer.settings.is_gguf() || layer.settings.flag_or({"", "norm_topk_prob"}, false);
  return read_moe(layer,
                  {.width = {"expert_feed_forward_length", "moe_intermediate_size"}, .renormalize = renormalize});
}

Sublayers read_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_gqa(layer, {.norm = QueryKeyNorm::kPerHead}), read_feed_forward(layer)});
}

}  // namespace

extern const Family kQwen3Moe{.gguf_name = "qwen3moe", .model_type = "qwen3_moe", .read_layer = read_layer};

}  // namespace plimsoll::modeling
