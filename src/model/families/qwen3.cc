#include "model/blocks/gqa.h"
#include "model/blocks/mlp.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

Sublayers read_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_gqa(layer, {.norm = QueryKeyNorm::kPerHead}), read_dense(layer)});
}

}  // namespace

extern const Family kQwen3{.gguf_name = "qwen3", .model_type = "qwen3", .read_layer = read_layer};

}  // namespace plimsoll::modeling
