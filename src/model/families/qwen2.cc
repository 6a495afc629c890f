// Qwen2 and Qwen2.5.
#include "model/blocks/gqa.h"
#include "model/blocks/mlp.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

Sublayers read_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_gqa(layer, {.bias = AttentionBias::kQueryKeyValue}), read_dense(layer)});
}

}  // namespace

extern const Family kQwen2{.gguf_name = "qwen2", .model_type = "qwen2", .read_layer = read_layer};

}  // namespace plimsoll::modeling
