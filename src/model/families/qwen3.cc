#include "model/families/attention.h"
#include "model/families/feed_forward.h"

namespace plimsoll::families {
namespace {

void read_blocks(const Layer& layer, LayerSpec& spec) {
  spec.attention = read_gqa(layer, {.norm = QueryKeyNorm::kPerHead});
  spec.feed_forward = read_dense(layer);
}

}  // namespace

extern const Family kQwen3{.gguf_name = "qwen3", .model_type = "qwen3", .read_blocks = read_blocks};

}  // namespace plimsoll::families
