// Granite: dense, or a mixture of experts with or without a shared expert.
#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr auto kLayouts = std::to_array<ExpertLayout>({
    {"block_sparse_moe.router.layer.weight",
     {"block_sparse_moe.input_linear.weight", "", "block_sparse_moe.output_linear.weight"}},
    {"block_sparse_moe.router.weight",
     {"block_sparse_moe.experts.gate_up_proj", "", "block_sparse_moe.experts.down_proj"}},
    {"block_sparse_moe.router.layer.weight", kMlxSparseExperts},
});
constexpr MlpNames kCheckpointShared{"shared_mlp.input_linear.weight", "", "shared_mlp.output_linear.weight"};

Sublayers with_attention(const Layer& layer, Block feed_forward) {
  Settings& settings = layer.settings;
  Gqa gqa = read_gqa(layer);
  const float default_scale = settings.is_gguf() ? gqa.score_scale : 1;
  gqa.score_scale =
      static_cast<float>(settings.positive_or({"attention.scale", "attention_multiplier"}, default_scale));
  const double scale = settings.positive_or({"residual_scale", "residual_multiplier"}, 1);
  return pre_norm_layer(layer, {gqa, std::move(feed_forward)}, {.scale = static_cast<float>(scale)});
}

Sublayers read_dense_layer(const Layer& layer) {
  Settings& settings = layer.settings;
  // llama.cpp takes this key as the switch for the rotation.
  if (constexpr Name kRotates{"rope.scaling.finetuned", ""}; !settings.flag_or(kRotates, true)) {
    settings.refuse("{} asks for layers without rotation, which is not supported", settings.key(kRotates));
  }
  return with_attention(layer, read_dense(layer));
}

Sublayers read_routed_layer(const Layer& layer) {
  Settings& settings = layer.settings;
  Moe moe = read_moe(layer, {.renormalize = true, .checkpoint_layouts = kLayouts});
  const uint32_t shared_width =
      settings.count_or({"expert_shared_feed_forward_length", "shared_intermediate_size"}, kMostWidth, 0);
  if (shared_width > 0)
    moe.shared = read_mlp(layer, settings.is_gguf() ? kGgufShared : kCheckpointShared, shared_width);
  return with_attention(layer, std::move(moe));
}

void read_scales(Settings& settings, ModelSpec& model) {
  model.embedding_scale = static_cast<float>(settings.positive_or({"embedding_scale", "embedding_multiplier"}, 1));
  model.logit_divisor = static_cast<float>(settings.positive_or({"logit_scale", "logits_scaling"}, 1));
}

}  // namespace

extern const Family kGranite{
    .gguf_name = "granite",
    .model_type = "granite",
    .rope = {.gguf_style = RopeStyle::kPairs},
    .read_layer = read_dense_layer,
    .read_scales = read_scales,
};

extern const Family kGraniteMoe{
    .gguf_name = "granitemoe",
    .model_type = "granitemoe",
    .rope = {.gguf_style = RopeStyle::kPairs},
    .read_layer = read_routed_layer,
    .read_scales = read_scales,
};

extern const Family kGraniteMoeShared{
    .gguf_name = "granitemoe",
    .model_type = "granitemoeshared",
    .has_mlx = false,
    .read_layer = read_routed_layer,
    .read_scales = read_scales,
};

}  // namespace plimsoll::modeling
