#include "model/families/unsupported.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>

#include "model/blocks/gqa.h"
#include "model/blocks/mla.h"

namespace plimsoll::modeling {
namespace {

struct Feature {
  Name name;
  double neutral;  // as one number, or for each layer
  std::string_view what;
};

constexpr auto kFeatures = std::to_array<Feature>({
    {{"attention.clamp_kqv", "clip_qkv"}, 0, "clipping queries, keys and values"},
    {{"attention.qk_clip", ""}, 0, "clipping queries and keys"},
    {{"attention.log_scale_alpha", ""}, 0, "scaling queries by their position"},
    {{"attention.indexer.kpool", "index_kpool"}, 1, "an indexer over pooled keys"},
    {{"attention.indexer.block_size", ""}, 1, "an indexer over blocks of keys"},
    {{"attention.max_alibi_bias", ""}, 0, "ALiBi"},
    {{"attention.output_scale", ""}, 1, "scaling attention's result"},
    {{"attention.value_scale", "attention_value_scale"}, 1, "scaling attention's values"},
    {{"attention.temperature_scale", "llama_4_scaling.beta"}, 0, "scaling queries by their position"},
    {{"attention.shared_kv_layers", "num_kv_shared_layers"}, 0, "layers that share keys and values"},
    {{"attention.rope_pattern", "no_rope_layers"}, 1, "layers without rotation"},
    {{"rope.scaling.alpha", ""}, 1, "a scaled RoPE base"},
    {{"attn_logit_softcapping", "attn_logit_softcapping"}, 0, "capping attention's scores"},
    {{"router_logit_softcapping", "router_logit_softcapping"}, 0, "capping the router's logits"},
    {{"final_logit_sigmoid_capping", ""}, 0, "capping the logits"},
    {{"swiglu_clamp_exp", ""}, 0, "clamping the experts' activations"},
    {{"swiglu_clamp_shexp", ""}, 0, "clamping the shared expert's activations"},
    {{"activation_sparsity_scale", ""}, 0, "sparse activations"},
    {{"expert_group_scale", ""}, 1, "scaling groups of experts"},
    {{"num_loops", "num_loops"}, 1, "running the layers several times"},
    {{"loop.count", ""}, 1, "running the layers several times"},
});

void refuse_features(const Metadata& metadata, Settings& settings, const Family& family) {
  for (const auto& [name, neutral, what] : kFeatures) {
    if (std::ranges::count(family.obeys, name.gguf) > 0) continue;
    const std::vector<double> values = settings.numbers(name);
    const bool unset = settings.is_gguf() && values.size() == 1 && values.front() == 0;
    if (unset || std::ranges::count(values, neutral) == std::ssize(values)) continue;
    settings.refuse("{} asks for {}, which is not supported", settings.key(name), what);
  }
  if (constexpr Name kCausal{"attention.causal", "is_causal"};
      !family.bidirectional && !settings.flag_or(kCausal, true)) {
    settings.refuse("{} is false, but only causal attention is supported", settings.key(kCausal));
  }
  const auto require_off = [&](Name name, std::string_view what) {
    if (settings.flag_or(name, false))
      settings.refuse("{} asks for {}, which is not supported", settings.key(name), what);
  };
  // Gemma 4 says "vision" where only the tokens of an image see each other, and "all" where text does too.
  constexpr Name kBidirectional{"", "use_bidirectional_attention"};
  if (const auto scope = metadata.text(settings.key(kBidirectional)); !scope) {
    require_off(kBidirectional, "attention that is not causal");
  } else if (scope != "vision") {
    settings.refuse("{} asks for attention that is not causal, which is not supported", settings.key(kBidirectional));
  }
  require_off({"use_parallel_residual", ""}, "attention beside the feed-forward block");
  require_off({"swin_norm", ""}, "norms after the blocks");
}

// Only some families read these.
void refuse_other_scales(Settings& settings, const Family& family, const ModelSpec& model) {
  const auto require = [&](std::string_view key, float used, std::string_view what) {
    const Name name{key, ""};
    if (std::ranges::count(family.obeys, key) > 0) return;
    if (std::abs(settings.positive_or(name, used) / used - 1) < 1e-6) return;
    settings.refuse("{} asks for scaling {}, which is not supported in this family", settings.key(name), what);
  };
  require("embedding_scale", model.embedding_scale, "the embedding");
  require("logit_scale", model.logit_divisor, "the logits");
  if (model.logit_cap == 0) settings.require_neutral(kLogitCap, 0, "capping the logits");
  for (const auto& [residual, block] : model.trunk) {
    const auto* plain = std::get_if<PlainResidual>(&residual);
    require("residual_scale", plain != nullptr ? plain->scale : 1, "each block's result");
    if (const auto* gqa = block.as<Gqa>()) require("attention.scale", gqa->score_scale, "scores");
    if (const auto* mla = block.as<Mla>()) require("attention.scale", mla->score_scale, "scores");
  }
}

// Such weights were rotated before they were quantised, and expect their inputs rotated alike.
void refuse_rotated_weights(const Metadata& metadata, Settings& settings) {
  for (const auto& [key, value] : metadata.values()) {
    if (key.find("hadamard") == std::string::npos || metadata.flag(key) == false) continue;
    settings.refuse("{} says that the weights are rotated, which is not supported; use a build without rotation",
                    printable(key));
  }
}

bool mentions_any(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

// Some are a model's MTP layer under the model's own settings, and others have an architecture of their own.
bool is_draft(const Catalogue& catalogue) {
  if (catalogue.container != Container::kGguf) {
    const Result<StringList> classes = catalogue.metadata.strings("architectures", *catalogue.source);
    return classes.ok() && mentions_any(classes->text, {"Eagle3", "DFlash", "DSpark", "NextN", "AssistantForCausalLM"});
  }
  if (mentions_any(catalogue.metadata.text("general.architecture").value_or(""),
                   {"eagle", "dflash", "dspark", "assistant"})) {
    return true;
  }
  const auto starts_trunk = [](const TensorInfo& tensor) { return tensor.name.starts_with("blk.0."); };
  const auto predicts = [](const TensorInfo& tensor) { return mentions_any(tensor.name, {".nextn."}); };
  return std::ranges::none_of(catalogue.tensors, starts_trunk) && std::ranges::any_of(catalogue.tensors, predicts);
}

}  // namespace

Status refuse_accessory(const Catalogue& catalogue) {
  if (is_draft(catalogue)) {
    return bad_model("{}: a draft, which only guesses tokens for another model; name that model", catalogue.path);
  }
  const std::string_view type = catalogue.metadata.text("general.type").value_or("");
  if (type != "adapter" && type != "mmproj" && type != "imatrix") return {};
  return bad_model("{}: general.type is \"{}\", so it only goes with a model; name that model", catalogue.path, type);
}

void refuse_unread_settings(const Catalogue& catalogue, Settings& settings, const Family& family,
                            const ModelSpec& model) {
  refuse_rotated_weights(catalogue.metadata, settings);
  refuse_features(catalogue.metadata, settings, family);
  if (!family.rope.per_layer_type) {
    settings.require_neutral({"rope.freq_base_swa", ""}, settings.positive_or({"rope.freq_base", ""}, 0),
                             "a rotation per kind of layer");
  }
  refuse_other_scales(settings, family, model);
}

}  // namespace plimsoll::modeling
