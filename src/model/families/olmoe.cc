#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

Sublayers read_layer(const Layer& layer) {
  const bool renormalize = layer.settings.flag_or({"", "norm_topk_prob"}, false);
  return pre_norm_layer(layer, {read_gqa(layer, {.norm = QueryKeyNorm::kWholeProjection}),
                                read_moe(layer, {.renormalize = renormalize})});
}

}  // namespace

extern const Family kOlmoe{.gguf_name = "olmoe", .model_type = "olmoe", .read_layer = read_layer};

}  // namespace plimsoll::modeling
