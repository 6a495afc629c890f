// Gemma 3 and Gemma 4. Most layers slide, with a RoPE of their own, and each block is between two norms.
#include <charconv>
#include <cmath>

#include "model/blocks/gqa.h"
#include "model/blocks/parallel_moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr RopeOptions kRope{.default_base = 1e6, .per_layer_type = true};
constexpr uint32_t kSlidingRope = 1;  // the full layers' comes first
constexpr uint32_t kPeriod = 6;

constexpr Name kWindow{"attention.sliding_window", "sliding_window"};
constexpr Name kSlidingHeadSize{"attention.key_length_swa", "head_dim"};
constexpr Name kDenseNorm{"ffn_norm", "pre_feedforward_layernorm"};

StoredMatrix read_norm(const Layer& layer, Name name) { return layer.tensors.norm(layer.weight(name), layer.width); }

Sublayer attention_sublayer(const Layer& layer, Gqa gqa, bool slides) {
  if (slides) {
    gqa.window = layer.settings.count(kWindow, kMostContext);
    gqa.rope = kSlidingRope;
  }
  return {SandwichResidual{read_norm(layer, kAttentionNorm), read_norm(layer, kPostAttentionNorm)}, gqa};
}

Sublayer read_feed_forward(const Layer& layer, bool routed, const StoredMatrix& stream_scale = {}) {
  const SandwichResidual residual{.norm = routed ? StoredMatrix{} : read_norm(layer, kDenseNorm),
                                  .output_norm = read_norm(layer, {"post_ffw_norm", "post_feedforward_layernorm"}),
                                  .stream_scale = stream_scale};
  if (routed) return {residual, read_parallel_moe(layer)};
  return {residual, read_dense(layer, Activation::kTanhGelu)};
}

void read_scales(Settings& settings, ModelSpec& model) {
  model.embedding_scale = std::sqrt(static_cast<float>(model.width));
  model.logit_cap = static_cast<float>(settings.positive_or(kLogitCap, 0));
}

namespace gemma3 {

// The published config.json of the multimodal sizes leaves out whatever equals transformers' default.
constexpr auto kDefaults = std::to_array<DefaultSetting>({{"num_attention_heads", 8},
                                                          {"num_key_value_heads", 4},
                                                          {"head_dim", 256},
                                                          {"query_pre_attn_scalar", 256},
                                                          {"sliding_window", 4096},
                                                          {"max_position_embeddings", 131072},
                                                          {"rms_norm_eps", 1e-6}});

std::vector<Rope> read_ropes(Settings& settings, Tensors& tensors, uint32_t width) {
  const uint32_t head_size = read_head_size(settings, width);
  return {read_rope(settings, tensors, kRope, head_size), read_sliding_rope(settings, head_size)};
}

// GGUF has no key for it, so 27B is known by its depth, as in llama.cpp.
double read_score_variance(const Layer& layer, const Gqa& gqa) {
  constexpr uint32_t kLayersOf27b = 62;
  if (!layer.settings.is_gguf()) return layer.settings.positive({"", "query_pre_attn_scalar"});
  if (layer.settings.count(kLayers, kMostLayers) != kLayersOf27b) return gqa.head_size;
  return static_cast<double>(layer.width) / gqa.heads;
}

Sublayers read_layer(const Layer& layer) {
  Gqa gqa = read_gqa(layer, {.norm = QueryKeyNorm::kPerHead});
  gqa.score_scale = static_cast<float>(1 / std::sqrt(read_score_variance(layer, gqa)));
  const bool slides = layer.settings.count_or(kWindow, kMostContext, 0) > 0 && is_sliding(layer, kPeriod);
  return {attention_sublayer(layer, gqa, slides), read_feed_forward(layer, false)};
}

}  // namespace gemma3

namespace gemma4 {

// transformers 5.27 saves what differs in a layer under per_layer_config and the layer's number, padded with zeros.
// Empty where the layer has no such `setting`.
std::string find_override(Settings& settings, uint32_t layer, std::string_view setting) {
  std::string found;
  for (const std::string_view member : settings.members("per_layer_config")) {
    uint32_t index = 0;
    const auto [end, error] = std::from_chars(member.data(), member.data() + member.size(), index);
    const std::string_view rest = member.substr(static_cast<size_t>(end - member.data()));
    if (error != std::errc() || (rest != ".head_dim" && rest != ".num_key_value_heads")) {
      settings.refuse("per_layer_config.{} is not supported; only head_dim and num_key_value_heads may differ by layer",
                      printable(member));
    } else if (index == layer && rest.substr(1) == setting) {
      found = "per_layer_config." + std::string(member);
    }
  }
  return found;
}

uint32_t last_layer(Settings& settings) { return settings.count(kLayers, kMostLayers) - 1; }

uint32_t read_full_head_size(Settings& settings) {
  const std::string last = find_override(settings, last_layer(settings), "head_dim");
  return read_head_size(settings, {"attention.key_length", last.empty() ? "global_head_dim" : std::string_view(last)});
}

void refuse_small_sizes(Settings& settings) {
  for (const Name name : {Name{"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
                          Name{"attention.shared_kv_layers", "num_kv_shared_layers"}}) {
    if (settings.count_or(name, kMostWidth, 0) == 0) continue;
    settings.refuse(
        "{} is not 0, as in Gemma 4 E2B and E4B, whose per-layer embeddings and shared keys and values are not "
        "supported; use 12B, 26B-A4B or 31B",
        settings.key(name));
  }
}

std::vector<Rope> read_ropes(Settings& settings, Tensors& tensors, uint32_t /*width*/) {
  refuse_small_sizes(settings);
  const uint32_t size = read_full_head_size(settings);
  // Without these, every pair of a full layer would rotate.
  if (settings.is_gguf()) {
    tensors.vector(kRopeDivisors, size / 2);
  } else {
    settings.positive({"", "rope_parameters.full_attention.rope_theta"});
  }
  return {read_rope(settings, tensors, kRope, size),
          read_sliding_rope(settings, read_head_size(settings, kSlidingHeadSize))};
}

KvShape read_kv_shape(const Layer& layer, bool slides, bool values_from_keys) {
  Settings& settings = layer.settings;
  const uint32_t head_size = slides ? read_head_size(settings, kSlidingHeadSize) : read_full_head_size(settings);
  settings.require_neutral({"", find_override(settings, layer.index, "head_dim")}, head_size,
                           "heads of several sizes in one type of layer");
  uint32_t heads = settings.count_of_layer(kKvHeads, layer.index, kMostHeads);
  if (values_from_keys) heads = settings.count_or({"", "num_global_key_value_heads"}, kMostHeads, heads);
  heads = settings.count_or({"", find_override(settings, layer.index, "num_key_value_heads")}, kMostHeads, heads);
  return {heads, head_size};
}

Sublayers read_layer(const Layer& layer) {
  Settings& settings = layer.settings;
  const bool gguf = settings.is_gguf();
  const auto has = [&](std::string_view name) { return layer.tensors.has(layer.path(name)); };
  // transformers makes the last layer a full one, whatever layer_types says.
  const bool slides = is_sliding(layer, kPeriod) && (gguf || layer.index != last_layer(settings));
  const bool values_from_keys =
      !slides && settings.flag_or({"", "attention_k_eq_v"}, gguf && !has("attn_v.weight") && !has("attn_qkv.weight"));
  Gqa gqa = read_gqa(layer, {.norm = QueryKeyNorm::kPerHead,
                             .values_from_keys = values_from_keys,
                             .shape = read_kv_shape(layer, slides, values_from_keys)});
  gqa.score_scale = 1;
  gqa.normed_values = true;

  const bool routed = settings.flag_or({"", "enable_moe_block"}, gguf && has("ffn_gate_inp.weight"));
  const std::string_view scalar = settings.pick({"layer_output_scale.weight", "layer_scalar"});
  const StoredMatrix scale = gguf && !has(scalar) ? StoredMatrix{} : layer.tensors.vector(layer.path(scalar), 1);
  return {attention_sublayer(layer, gqa, slides), read_feed_forward(layer, routed, scale)};
}

constexpr auto kDefaults = std::to_array<DefaultSetting>({{"head_dim", 256}, {"global_head_dim", 512}});

constexpr Family named(std::string_view model_type, std::string_view multimodal_type) {
  return {.gguf_name = "gemma4",
          .model_type = model_type,
          .multimodal_type = multimodal_type,
          .rope = kRope,
          .reads_windows = true,
          .defaults = kDefaults,
          .read_layer = read_layer,
          .read_ropes = read_ropes,
          .read_scales = read_scales};
}

}  // namespace gemma4
}  // namespace

extern const Family kGemma3{
    .gguf_name = "gemma3",
    .model_type = "gemma3_text",
    .multimodal_type = "gemma3",
    .rope = kRope,
    .reads_windows = true,
    .norms = StoredNorms::kLessOne,
    .defaults = gemma3::kDefaults,
    .read_layer = gemma3::read_layer,
    .read_ropes = gemma3::read_ropes,
    .read_scales = read_scales,
};

extern const Family kGemma4 = gemma4::named("gemma4_text", "gemma4");
extern const Family kGemma4Unified = gemma4::named("gemma4_unified_text", "gemma4_unified");  // 12B

}  // namespace plimsoll::modeling
