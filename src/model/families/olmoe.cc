#include "model/families/attention.h"
#include "model/families/feed_forward.h"

namespace plimsoll::families {
namespace {

void read_blocks(const Layer& layer, LayerSpec& spec) {
  spec.attention = read_gqa(layer, {.norm = QueryKeyNorm::kWholeProjection});
  spec.feed_forward = read_moe(layer, {.renormalize = layer.settings.flag_or({"", "norm_topk_prob"}, false)});
}

}  // namespace

extern const Family kOlmoe{.gguf_name = "olmoe", .model_type = "olmoe", .read_blocks = read_blocks};

}  // namespace plimsoll::families
