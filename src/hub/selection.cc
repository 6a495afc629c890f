#include "hub/selection.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/errors.h"
#include "formats/gguf.h"
#include "formats/paths.h"
#include "formats/sentence_modules.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

constexpr std::string_view kDefaultQuant = "Q4_K_M";
constexpr std::string_view kGgufExtension = ".gguf";
constexpr size_t kMostChoicesShown = 40;

// A model's first file, by its path without the part number and extension.
using GgufModels = std::map<std::string, std::string>;

GgufModels models_by_stem(std::span<const std::string> paths) {
  GgufModels models;
  for (const std::string& path : gguf_models(paths)) {
    if (const auto part = PartName::parse(path)) {
      models.try_emplace(part->stem, path);
    } else {  // of a model that is there both whole and split, the whole one
      models.insert_or_assign(path.substr(0, path.size() - kGgufExtension.size()), path);
    }
  }
  return models;
}

// "UD-Q4_K_M" is a variant of Q4_K_M. "Q4_K_M" is no Q4_K at all, nor "BF16" an F16. A whole name wins over
// those that end in it, which leaves no model out of reach.
enum class Match : uint8_t { kNone, kVariant, kExact, kWholeName };

Match match_quant(const std::string& stem, std::string_view quant) {
  const std::string text = "/" + ascii_lowercase(stem) + std::string(kGgufExtension) + "/";
  const std::string wanted = ascii_lowercase(std::string(quant));
  if (text == "/" + wanted + "/" || wanted == ascii_lowercase(stem)) return Match::kWholeName;
  const auto is_one_of = [](char c, std::string_view set) { return set.find(c) != std::string_view::npos; };
  Match best = Match::kNone;
  for (size_t at = text.find(wanted, 1); at != std::string::npos; at = text.find(wanted, at + 1)) {
    if (!is_one_of(text[at - 1], "/-._") || !is_one_of(text[at + wanted.size()], "/-.")) continue;
    const std::string_view before = std::string_view(text).substr(0, at);
    best = std::max(best, before.ends_with("-ud-") || before.ends_with("/ud-") ? Match::kVariant : Match::kExact);
  }
  return best;
}

GgufModels models_matching(const GgufModels& models, std::string_view quant, Match how) {
  GgufModels matching;
  std::ranges::copy_if(models, std::inserter(matching, matching.end()),
                       [&](const auto& model) { return match_quant(model.first, quant) == how; });
  return matching;
}

std::pair<GgufModels, Match> best_matches(const GgufModels& models, std::string_view quant) {
  for (const Match how : {Match::kWholeName, Match::kExact, Match::kVariant}) {
    if (GgufModels matching = models_matching(models, quant, how); !matching.empty()) return {matching, how};
  }
  return {};
}

std::string listed(const GgufModels& models) {
  std::string text;
  size_t shown = 0;
  for (const auto& [stem, path] : models) {
    if (shown++ == kMostChoicesShown) return text + "\n  ...";
    text += "\n  " + stem;
  }
  return text;
}

Result<Selection> select_gguf(const HubName& name, const GgufModels& candidates, bool is_first_choice) {
  if (candidates.size() > 1) {
    return bad_usage("{} has several models that could be meant; write {}:QUANT, where QUANT is the end of one of:{}",
                     name.label(), name.label(), listed(candidates));
  }
  const std::string& entry = candidates.begin()->second;
  Selection selection{{entry}, entry, is_first_choice};
  if (const auto part = PartName::parse(entry)) {
    for (uint32_t number = 2; number <= part->count; ++number) selection.files.push_back(part->sibling(number));
  }
  return selection;
}

Result<Selection> select_safetensors(const Source& source, const std::string& root, std::span<const std::string> names,
                                     std::span<const std::string> paths) {
  Selection selection{.is_first_choice = false};
  for (const std::string_view path : kSentenceFiles) {
    if (std::ranges::binary_search(paths, path)) selection.files.emplace_back(path);
  }
  for (const std::string_view name : kSmallFiles) {
    if (std::ranges::binary_search(names, name)) selection.files.emplace_back(name);
  }
  TRY_ASSIGN(const std::vector<std::string> shards, safetensors_shards(source, root, names));
  selection.files.insert(selection.files.end(), shards.begin(), shards.end());
  return selection;
}

Result<Selection> choose(const HubName& name, const Source& source, const std::string& root,
                         std::span<const std::string> paths) {
  const GgufModels models = models_by_stem(paths);
  const std::string_view quant = name.quant.empty() ? kDefaultQuant : std::string_view(name.quant);
  if (const auto [matching, how] = best_matches(models, quant); !matching.empty())
    return select_gguf(name, matching, how != Match::kVariant);
  if (!name.quant.empty()) {
    if (models.empty()) return bad_usage("{} has no GGUF files to choose from; leave out :{}", name.label(), quant);
    return bad_usage("{} has no {}; it has:{}", name.label(), quant, listed(models));
  }

  std::vector<std::string> top_level;
  std::ranges::copy_if(paths, std::back_inserter(top_level), [](const auto& path) { return file_name(path) == path; });
  if (has_safetensors_weights(top_level) && std::ranges::binary_search(top_level, kConfigName)) {
    return select_safetensors(source, root, top_level, paths);
  }
  if (models.empty())
    return bad_model("{} holds neither a GGUF model nor safetensors with a config.json", name.label());
  return select_gguf(name, models, /*is_first_choice=*/false);
}

}  // namespace

std::string Selection::path_under(const std::string& root) const {
  return entry.empty() ? root : join_path(root, entry);
}

std::vector<std::string> list_quants(std::span<const std::string> paths) {
  const GgufModels models = models_by_stem(paths);
  std::vector<std::string> quants;
  for (const auto& [stem, path] : models) {
    const auto selects_it = [&](const std::string& quant) {
      const GgufModels matching = best_matches(models, quant).first;
      return matching.size() == 1 && matching.contains(stem);
    };
    size_t start = stem.size();
    do {
      start = start < 2 ? 0 : stem.find_last_of("-./", start - 2) + 1;
    } while (start > 0 && (!selects_it(stem.substr(start)) || stem.substr(0, start).ends_with("UD-")));
    quants.push_back(stem.substr(start));
  }
  return quants;
}

Result<Selection> select_files(const HubName& name, const Source& source, const std::string& root,
                               std::span<const std::string> paths) {
  TRY_ASSIGN(Selection selection, choose(name, source, root, paths));
  for (const std::string& file : selection.files) {
    if (!std::ranges::binary_search(paths, file)) return bad_model("{} lacks its file {}", name.label(), file);
  }
  return selection;
}

}  // namespace plimsoll
