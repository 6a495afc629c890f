#include "model/families/family.h"

#include <algorithm>
#include <array>
#include <vector>

namespace plimsoll::families {

extern const Family kLlama, kMistral, kMixtral, kQwen2, kQwen3, kQwen3Moe, kOlmoe, kGraniteMoe, kGraniteMoeShared,
    kDeepseekV2, kDeepseekV3, kKimiK2, kGlm4MoeLite, kDeepseekV32, kGlmDsa, kGlm4Moe;

namespace {

constexpr std::array kFamilies{&kLlama,       &kMistral,     &kMixtral,          &kQwen2,      &kQwen3,      &kQwen3Moe,
                               &kOlmoe,       &kGraniteMoe,  &kGraniteMoeShared, &kDeepseekV2, &kDeepseekV3, &kKimiK2,
                               &kGlm4MoeLite, &kDeepseekV32, &kGlmDsa,           &kGlm4Moe};

using FamilyName = std::string_view Family::*;

std::string supported_names(FamilyName name) {
  std::vector<std::string_view> seen;
  std::string names;
  for (const Family* family : kFamilies) {
    if (std::ranges::count(seen, family->*name) > 0) continue;
    seen.push_back(family->*name);
    names.append(names.empty() ? "" : ", ").append(family->*name);
  }
  return names;
}

}  // namespace

Result<const Family*> find_family(const Catalogue& catalogue) {
  const bool gguf = catalogue.container == Container::kGguf;
  const std::string_view key = gguf ? "general.architecture" : "model_type";
  const FamilyName name = gguf ? &Family::gguf_name : &Family::model_type;
  const auto stated = catalogue.metadata.text(key);
  if (!stated) return bad_model("{}: {} is missing, so the model's family is unknown", catalogue.path, key);
  for (const Family* family : kFamilies) {
    if (family->*name == *stated) return family;
  }
  return bad_model("{}: {} is \"{}\"; the supported families are {}", catalogue.path, key, printable(*stated),
                   supported_names(name));
}

}  // namespace plimsoll::families
