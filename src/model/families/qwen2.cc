// Qwen2 and Qwen2.5.
#include "model/families/attention.h"
#include "model/families/feed_forward.h"

namespace plimsoll::families {
namespace {

void read_blocks(const Layer& layer, LayerSpec& spec) {
  spec.attention = read_gqa(layer, {.bias = AttentionBias::kQueryKeyValue});
  spec.feed_forward = read_dense(layer);
}

}  // namespace

extern const Family kQwen2{.gguf_name = "qwen2", .model_type = "qwen2", .read_blocks = read_blocks};

}  // namespace plimsoll::families
