// The families with latent attention: DeepSeek V2, V3 and V3.2, and the models of Kimi and GLM that are built like
// them.
#include "model/blocks/mla.h"
#include "model/families/deepseek_experts.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr RopeOptions kRope{.gguf_style = RopeStyle::kPairs, .latent = true, .read_size = read_latent_rotated_size};

Sublayers read_v3_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_mla(layer), read_deepseek_feed_forward(layer, RouterScore::kSigmoid)});
}

// The first GGUFs of GLM-4.7-Flash name no score, but only a sigmoid router has a bias.
Sublayers read_v2_layer(const Layer& layer) {
  const bool biased = layer.tensors.has(layer.path("exp_probs_b.bias"));
  const RouterScore score = biased ? RouterScore::kSigmoid : RouterScore::kSoftmax;
  return pre_norm_layer(layer, {read_mla(layer), read_deepseek_feed_forward(layer, score)});
}

size_t layers_of(const ModelSpec& model) { return model.trunk.size() / 2; }

void read_v32_indexers(Settings& settings, Tensors& tensors, ModelSpec& model) {
  read_indexers(settings, tensors, std::vector<bool>(layers_of(model), true), RopeStyle::kHalves, model);
}

std::vector<bool> listed_full_layers(Settings& settings) {
  constexpr Name kTypes{"attention.indexer.types", "indexer_types"}, kPattern{"", "index_topk_pattern"};
  std::vector<bool> full;
  const auto add = [&](Name name, std::string_view kind, std::string_view yes, std::string_view no) {
    if (kind != yes && kind != no) {
      settings.refuse("{} holds \"{}\", but each entry must be {} or {}", settings.key(name), printable(kind), yes, no);
    }
    full.push_back(kind == yes);
  };
  if (settings.is_gguf()) {
    for (const double flag : settings.numbers(kTypes)) full.push_back(flag != 0);
  } else if (settings.has(kTypes)) {
    const StringList kinds = settings.strings(kTypes);
    for (size_t i = 0; i < kinds.size(); ++i) add(kTypes, kinds[i], "full", "shared");
  } else {
    for (const char& letter : settings.text_or(kPattern, "")) add(kPattern, {&letter, 1}, "F", "S");
  }
  return full;
}

// Which tensors a file has says nothing about this. A GGUF without the list is known by its context: GLM-5.2's is the
// first that is so long, and the earlier models share no indexers.
std::vector<bool> read_full_layers(Settings& settings, size_t layers) {
  constexpr uint32_t kGlm52Context = 1U << 20;
  std::vector<bool> full = listed_full_layers(settings);
  if (full.empty()) {
    const bool glm52 = settings.count_or({"context_length", ""}, kMostContext, 0) >= kGlm52Context;
    const uint32_t period = settings.count_or({"", "index_topk_freq"}, kMostLayers, glm52 ? 4 : 1);
    const uint32_t leading = settings.has({"", "index_skip_topk_offset"})
                                 ? settings.count_or({"", "index_skip_topk_offset"}, kMostLayers, 0)
                                 : (glm52 ? 3 : 2);
    for (size_t layer = 0; layer < layers; ++layer)
      full.push_back(layer < leading || (layer + 1 - leading) % period == 0);
  }
  if (full.size() < layers) settings.refuse("the indexer types cover {} of {} layers", full.size(), layers);
  full.resize(layers);
  return full;
}

void read_glm_indexers(Settings& settings, Tensors& tensors, ModelSpec& model) {
  const bool pairs = settings.flag_or({"", "indexer_rope_interleave"}, true);
  read_indexers(settings, tensors, read_full_layers(settings, layers_of(model)),
                pairs ? RopeStyle::kPairs : RopeStyle::kHalves, model);
}

constexpr Family like_v3(std::string_view gguf_name, std::string_view model_type,
                         decltype(Family::read_rest) read_rest = nullptr) {
  return {.gguf_name = gguf_name,
          .model_type = model_type,
          .rope = kRope,
          .read_layer = read_v3_layer,
          .read_rest = read_rest};
}

}  // namespace

extern const Family kDeepseekV2{
    .gguf_name = "deepseek2", .model_type = "deepseek_v2", .rope = kRope, .read_layer = read_v2_layer};
extern const Family kDeepseekV3 = like_v3("deepseek2", "deepseek_v3");
extern const Family kKimiK2 = like_v3("deepseek2", "kimi_k2");
extern const Family kGlm4MoeLite = like_v3("deepseek2", "glm4_moe_lite");
extern const Family kDeepseekV32 = like_v3("deepseek32", "deepseek_v32", read_v32_indexers);
extern const Family kGlmDsa = like_v3("glm-dsa", "glm_moe_dsa", read_glm_indexers);

}  // namespace plimsoll::modeling
