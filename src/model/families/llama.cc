// Llama, Mistral and Mixtral, which are one architecture in GGUF.
#include "model/families/attention.h"
#include "model/families/feed_forward.h"

namespace plimsoll::families {
namespace {

constexpr auto kMixtralLayouts = std::to_array<ExpertLayout>({
    {"block_sparse_moe.gate.weight",
     {"block_sparse_moe.experts.#.w1.weight", "block_sparse_moe.experts.#.w3.weight",
      "block_sparse_moe.experts.#.w2.weight"}},
    kFusedExperts,
    {"block_sparse_moe.gate.weight", kMlxSparseExperts},
});

void read_blocks(const Layer& layer, LayerSpec& spec) {
  spec.attention = read_gqa(layer);
  if (layer.settings.count_or({"expert_count", "num_local_experts"}, kMostExperts, 0) > 0) {
    spec.feed_forward = read_moe(layer, {.renormalize = true, .checkpoint_layouts = kMixtralLayouts});
  } else {
    spec.feed_forward = read_dense(layer);
  }
}

}  // namespace

extern const Family kLlama{
    .gguf_name = "llama",
    .model_type = "llama",
    .rope = {.gguf_style = RopeStyle::kPairs},
    .read_blocks = read_blocks,
};

extern const Family kMistral{
    .gguf_name = "llama",
    .model_type = "mistral",
    .slides_by_default = true,
    .read_blocks = read_blocks,
};

extern const Family kMixtral{
    .gguf_name = "llama",
    .model_type = "mixtral",
    .rope = {.default_base = 1e6},
    .slides_by_default = true,
    .read_blocks = read_blocks,
};

}  // namespace plimsoll::families
