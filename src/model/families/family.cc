#include "model/families/family.h"

#include <algorithm>
#include <array>
#include <vector>

namespace plimsoll::modeling {

extern const Family kLlama, kMistral, kMixtral, kQwen2, kQwen3, kQwen3Moe, kOlmoe, kGraniteMoe, kGraniteMoeShared,
    kDeepseekV2, kDeepseekV3, kKimiK2, kGlm4MoeLite, kDeepseekV32, kGlmDsa, kGlm4Moe, kQwen35, kQwen35Moe, kGptOss,
    kGemma3, kGemma4, kGemma4Unified, kZaya, kZaya1, kGranite, kPhi3, kQwen4Exp, kQwen4Moe, kQwen4, kQwen3Next,
    kMiniMaxM2, kGlm5Next, kLing3, kDeepseekV4, kLaguna, kMuseGlimmer, kInkling2Loop, kBert;

namespace {

constexpr std::array kFamilies{&kLlama,         &kMistral,     &kMixtral,
                               &kQwen2,         &kQwen3,       &kQwen3Moe,
                               &kOlmoe,         &kGraniteMoe,  &kGraniteMoeShared,
                               &kDeepseekV2,    &kDeepseekV3,  &kKimiK2,
                               &kGlm4MoeLite,   &kDeepseekV32, &kGlmDsa,
                               &kGlm4Moe,       &kQwen35,      &kQwen35Moe,
                               &kGptOss,        &kGemma3,      &kGemma4,
                               &kGemma4Unified, &kZaya,        &kZaya1,
                               &kGranite,       &kPhi3,        &kQwen4Exp,
                               &kQwen4Moe,      &kQwen4,       &kQwen3Next,
                               &kMiniMaxM2,     &kGlm5Next,    &kLing3,
                               &kDeepseekV4,    &kLaguna,      &kMuseGlimmer,
                               &kInkling2Loop,  &kBert};

// Empty where it has none.
std::array<std::string_view, 2> names_of(const Family& family, bool gguf) {
  if (gguf) return {family.has_gguf ? family.gguf_name : "", ""};
  return {family.model_type, family.multimodal_type};
}

std::string supported_names(bool gguf) {
  std::vector<std::string_view> seen;
  std::string names;
  for (const Family* family : kFamilies) {
    for (const std::string_view name : names_of(*family, gguf)) {
      if (name.empty() || std::ranges::count(seen, name) > 0) continue;
      seen.push_back(name);
      names.append(names.empty() ? "" : ", ").append(name);
    }
  }
  return names;
}

}  // namespace

StoredMatrix read_final_norm(Tensors& tensors, uint32_t width) {
  return tensors.norm(tensors.in_trunk({"output_norm.weight", "norm.weight"}), width);
}

uint32_t read_stream_count(Settings& settings, std::string_view config_key) {
  const Name name{"hyper_connection.count", config_key};
  const uint32_t count = settings.count(name, kMostStreams);
  if (count < 2) settings.refuse("{} is {}, but must be at least 2", settings.key(name), count);
  return count;
}

Sublayers pre_norm_layer(const Layer& layer, const std::array<Block, 2>& blocks, const PreNormOptions& options) {
  const auto residual = [&](Name norm) {
    return PlainResidual{.norm = layer.tensors.norm(layer.weight(norm), layer.width), .scale = options.scale};
  };
  return {{residual(kAttentionNorm), blocks[0]}, {residual(options.feed_forward_norm), blocks[1]}};
}

Layer with_last_settings(Layer draft) {
  --draft.index;
  return draft;
}

DraftSpec draft_around(const Layer& layer, Sublayers sublayers) {
  Tensors& tensors = layer.tensors;
  const std::string own_norm = layer.weight({"nextn.shared_head_norm", "shared_head.norm"});
  const bool shares_norm = layer.settings.is_gguf() && !tensors.has(own_norm);
  return {.embedding_norm = tensors.norm(layer.weight({"nextn.enorm", "enorm"}), layer.width),
          .state_norm = tensors.norm(layer.weight({"nextn.hnorm", "hnorm"}), layer.width),
          .join = tensors.matrix(layer.weight({"nextn.eh_proj", "eh_proj"}), layer.width, 2 * layer.width),
          .sublayers = std::move(sublayers),
          .readout =
              PlainResidual{shares_norm ? read_final_norm(tensors, layer.width) : tensors.norm(own_norm, layer.width)}};
}

Result<const Family*> find_family(const Catalogue& catalogue) {
  const bool gguf = catalogue.container == Container::kGguf;
  const std::string_view key = gguf ? "general.architecture" : "model_type";
  const auto stated = catalogue.metadata.text(key);
  if (!stated) return bad_model("{}: {} is missing, so the model's family is unknown", catalogue.path, key);
  for (const Family* family : kFamilies) {
    if (!stated->empty() && std::ranges::count(names_of(*family, gguf), *stated) > 0) return family;
  }
  return bad_model("{}: {} is \"{}\"; the supported families are {}", catalogue.path, key, printable(*stated),
                   supported_names(gguf));
}

}  // namespace plimsoll::modeling
