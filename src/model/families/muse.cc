// Muse Glimmer. Each block is between two norms, attention has a gate, and the full layers do not rotate.
#include "model/blocks/gqa.h"
#include "model/blocks/mlp.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr RopeOptions kRope{.gguf_style = RopeStyle::kPairs};
constexpr uint32_t kPeriod = 4;
constexpr uint32_t kNoRope = 1;

std::vector<Rope> read_ropes(Settings& settings, Tensors& tensors, uint32_t width) {
  return {read_rope(settings, tensors, kRope, read_head_size(settings, width)), Rope()};
}

// transformers counts the period from the last layer.
bool is_full_by_default(const Layer& layer) {
  return (layer.settings.count(kLayers, kMostLayers) - 1 - layer.index) % kPeriod == 0;
}

bool slides(const Layer& layer) {
  if (layer.settings.is_gguf()) return is_sliding(layer, kPeriod);
  return is_layer_marked(layer, "sliding_attention", {"full_attention"}, !is_full_by_default(layer));
}

bool rotates(const Layer& layer) {
  constexpr Name kBases{"", "layer_rope_theta"};
  Settings& settings = layer.settings;
  if (!settings.has(kBases)) return settings.is_gguf() ? slides(layer) : !is_full_by_default(layer);
  const float base = settings.limit_of_layer(kBases, layer.index);
  const double usual = settings.positive_or({"", "rope_parameters.rope_theta"},
                                            settings.positive_or({"", "rope_theta"}, kRope.default_base));
  if (base != 0 && base != static_cast<float>(usual)) {
    settings.refuse("{} gives layer {} a base of its own, which is not supported", settings.key(kBases), layer.index);
  }
  return base != 0;
}

// The converter folds the queries' factor into gains for their norm.
Gqa read_attention(const Layer& layer) {
  const bool gguf = layer.settings.is_gguf();
  Gqa gqa = read_gqa(layer, {.norm = gguf ? QueryKeyNorm::kPerHead : QueryKeyNorm::kNone});
  gqa.normed_queries_and_keys = !gguf;
  if (!gguf) gqa.score_scale *= static_cast<float>(layer.settings.positive({"", "qk_scale_factor"}));
  gqa.gate =
      layer.tensors.matrix(layer.weight({"attn_gate", "self_attn.gate_proj"}), gqa.heads * gqa.head_size, layer.width);
  if (slides(layer)) gqa.window = layer.settings.count({"attention.sliding_window", "sliding_window"}, kMostContext);
  if (!rotates(layer)) gqa.rope = kNoRope;
  return gqa;
}

Sublayers read_layer(const Layer& layer) {
  const auto between = [&](Name before, Name after) {
    return SandwichResidual{
        .norm = layer.tensors.norm(layer.weight(before), layer.width),
        .output_norm = layer.tensors.norm(layer.weight(after), layer.width),
        .output_epsilon = static_cast<float>(layer.settings.positive_or({"", "post_norm_eps"}, 1e-8))};
  };
  return {{between(kAttentionNorm, kPostAttentionNorm), read_attention(layer)},
          {between({"ffn_norm", "pre_feedforward_layernorm"}, {"post_ffw_norm", "post_feedforward_layernorm"}),
           read_dense(layer)}};
}

void read_scales(Settings& settings, ModelSpec& model) {
  model.embedding_norm = StoredMatrix();
  model.logit_divisor = static_cast<float>(1 / settings.positive({"logit_scale", "output_multiplier"}));
  model.logit_cap = static_cast<float>(settings.positive_or(kLogitCap, 0));
}

// Only the final norm is stored whole.
void read_rest(Settings& /*settings*/, Tensors& /*tensors*/, ModelSpec& model) {
  std::get<PlainResidual>(model.readout).norm.addend = 0;
}

constexpr auto kDefaults = std::to_array<DefaultSetting>({{"qk_scale_factor", 3.87},
                                                          {"output_multiplier", 0.19611613513818404},
                                                          {"final_logit_softcapping", 20},
                                                          {"sliding_window", 2048}});
constexpr auto kSettings = std::to_array<Spelling>({{"hidden_act", "hidden_activation"}});
constexpr auto kObeyed = std::to_array<std::string_view>({"logit_scale"});

}  // namespace

extern const Family kMuseGlimmer{
    .gguf_name = "muse-glimmer",
    .model_type = "muse_glimmer_text",
    .multimodal_type = "muse_glimmer",
    .has_mlx = false,
    .rope = kRope,
    .reads_windows = true,
    .norms = StoredNorms::kLessOne,
    .defaults = kDefaults,
    .setting_spellings = kSettings,
    .obeys = kObeyed,
    .read_layer = read_layer,
    .read_ropes = read_ropes,
    .read_scales = read_scales,
    .read_rest = read_rest,
};

}  // namespace plimsoll::modeling
