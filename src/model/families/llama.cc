// Llama, Mistral and Mixtral, which are one architecture in GGUF.
#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

Block read_feed_forward(const Layer& layer) {
  if (layer.settings.count_or({"expert_count", "num_local_experts"}, kMostExperts, 0) == 0) return read_dense(layer);
  return read_moe(layer, {.renormalize = true, .checkpoint_layouts = kMixtralLayouts});
}

Sublayers read_layer(const Layer& layer) { return pre_norm_layer(layer, {read_gqa(layer), read_feed_forward(layer)}); }

}  // namespace

extern const Family kLlama{
    .gguf_name = "llama",
    .model_type = "llama",
    .rope = {.gguf_style = RopeStyle::kPairs},
    .read_layer = read_layer,
};

extern const Family kMistral{
    .gguf_name = "llama",
    .model_type = "mistral",
    .slides_by_default = true,
    .read_layer = read_layer,
};

extern const Family kMixtral{
    .gguf_name = "llama",
    .model_type = "mixtral",
    .rope = {.default_base = 1e6},
    .slides_by_default = true,
    .read_layer = read_layer,
};

}  // namespace plimsoll::modeling
