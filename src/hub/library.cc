#include "plimsoll/library.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/errors.h"
#include "formats/paths.h"
#include "formats/sentence_modules.h"
#include "hub/stores.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using Keeper = StoredModel::Keeper;

// "hf:OWNER/NAME[:QUANT]" for a page, a file or a short form on the hub; nothing for any other text.
Result<std::optional<std::string>> hub_name_of_url(std::string_view url) {
  const std::string given(url);
  const auto take = [&](std::string_view start) {
    return url.starts_with(start) && (url.remove_prefix(start.size()), true);
  };
  const bool has_scheme = take("https://") || take("http://");
  take("www.");
  if (!take("huggingface.co/") && !take("hf.co/")) {
    if (has_scheme) return bad_usage("{:?} is not on huggingface.co; download the model, and give its path", given);
    return std::optional<std::string>();
  }
  url = url.substr(0, url.find_first_of("?#"));
  std::string name = "hf:" + std::string(url.substr(0, url.find('/', url.find('/') + 1)));
  url.remove_prefix(name.size() - 3);
  if (url.size() > 1 && !(take("/tree/main") || take("/blob/main") || take("/resolve/main")))
    return bad_usage("{:?} is no model's page or file on the main branch, which is the only one used", given);
  if (take("/") && !url.empty() && (url.ends_with(".gguf") || url.find('.') == std::string_view::npos)) {
    const std::optional<PartName> part = PartName::parse(url);
    name += ":" + (part ? part->stem : std::string(url.substr(0, url.rfind(".gguf"))));
  }
  return std::optional(name);
}

std::string name_of_path(const std::string& text) {
  std::error_code ignored;
  fs::path path = fs::absolute(text, ignored).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return path.extension() == ".gguf" ? path.stem() : path.filename();
}

// A mistyped path must not become a request to the hub.
bool looks_like_path(const std::string& typed) {
  std::error_code ignored;
  const std::string first = typed.substr(0, typed.find('/'));
  return fs::exists(typed, ignored) || first.empty() || first.starts_with('.') || typed.ends_with(".gguf") ||
         typed.ends_with(".safetensors");
}

Result<std::optional<StoredModel>> find_stored(std::string_view typed) {
  TRY_ASSIGN(const std::vector<StoredModel> models, list_models());
  std::vector<std::string> names, meant;
  for (const StoredModel& model : models) names.push_back(model.name);
  const std::vector<size_t> found = match_names(typed, names);
  if (found.size() < 2) return found.empty() ? std::nullopt : std::optional(models[found.front()]);
  for (const size_t index : found) meant.push_back(names[index]);
  return bad_usage("{} could be any of these; give more of the name:\n  {}", typed, fmt::join(meant, "\n  "));
}

}  // namespace

Result<std::vector<StoredModel>> list_models() {
  TRY_ASSIGN(const HubSettings settings, HubSettings::from_environment());
  std::vector<StoredModel> models;
  add_hub_models(settings, models);
  add_ollama_models(models);
  add_lm_studio_models(models);
  const auto key = [](const StoredModel& model) { return ascii_lowercase(model.name); };
  std::ranges::stable_sort(models, {}, key);
  models.erase(std::ranges::unique(models, {}, key).begin(), models.end());
  return models;
}

std::vector<size_t> match_names(std::string_view typed, std::span<const std::string> names) {
  constexpr std::string_view kLatest = ":latest";  // which Ollama's clients add and leave out as they like
  const auto plain = [&](std::string_view text) {
    const std::string lower = ascii_lowercase(std::string(text.substr(is_hub_name(text) ? 3 : 0)));
    return lower.substr(0, lower.size() - (lower.ends_with(kLatest) ? kLatest.size() : 0));
  };
  const std::string wanted = plain(typed);
  for (const bool with_tag : {true, false}) {
    for (const bool with_owner : {true, false}) {
      std::vector<size_t> found;
      for (size_t i = 0; i < names.size(); ++i) {
        const std::string name = plain(names[i]);
        const size_t colon = name.find(':'), start = with_owner ? 0 : name.rfind('/', colon) + 1;
        if (name.substr(0, with_tag ? name.size() : colon).substr(start) == wanted) found.push_back(i);
      }
      if (!found.empty()) return found;
    }
  }
  return {};
}

Result<NamedModel> resolve_name(const std::string& typed, const PullOptions& options) {
  const auto on_hub = [](const std::string& name) { return NamedModel{name.substr(name.find('/') + 1), name}; };
  if (is_hub_name(typed)) return on_hub(typed);
  TRY_ASSIGN(const std::optional<std::string> from_url, hub_name_of_url(typed));
  if (!from_url && looks_like_path(typed)) return NamedModel{name_of_path(typed), typed};
  TRY_ASSIGN(const std::optional<StoredModel> stored, find_stored(typed));
  // By its hub name, a download that lacks a small file gets it.
  if (stored && stored->keeper == Keeper::kHubCache) return on_hub("hf:" + stored->name);
  if (stored && !stored->warning.empty() && options.warn) options.warn(stored->warning);
  if (stored) return NamedModel{stored->name, stored->path};
  if (from_url) return on_hub(*from_url);
  std::error_code ignored;
  if (HubName::parse("hf:" + typed).ok() && !fs::exists(parent_path(typed), ignored)) return on_hub("hf:" + typed);
  return bad_model("{}: no such file, folder or stored model; one on the hub is named OWNER/NAME", typed);
}

Result<StoredModel> remove_model(const std::string& typed) {
  TRY_ASSIGN(const std::optional<std::string> from_url, hub_name_of_url(typed));
  TRY_ASSIGN(std::optional<StoredModel> stored, find_stored(typed));
  if (!stored && from_url) {
    TRY_ASSIGN(stored, find_stored(*from_url));
  }
  if (!stored) return bad_usage("no stored model is called {}; only downloads are removed, by their names", typed);
  if (stored->keeper != Keeper::kHubCache) {
    return bad_usage("{} belongs to {}, whose files are never changed; remove it there", stored->name,
                     stored->keeper == Keeper::kOllama ? "Ollama" : "LM Studio");
  }
  TRY_ASSIGN(const HubSettings settings, HubSettings::from_environment());
  TRY_ASSIGN(const HubName name, HubName::parse("hf:" + stored->name));
  const RepositoryCache cache(settings, name);
  const std::string commit = cache.main_commit().value_or("");
  std::vector<std::string> files = files_below(cache.snapshot_path(commit));
  if (name.quant.empty()) std::erase_if(files, [](const std::string& file) { return file.ends_with(".gguf"); });
  TRY_ASSIGN(Selection selection, select_files(name, *local_files(), cache.snapshot_path(commit), files));
  // Other programs' weights may need the small files, so those go last, and only with everything.
  std::vector<std::string_view> small(kSmallFiles.begin(), kSmallFiles.end());
  small.insert(small.end(), kSentenceFiles.begin(), kSentenceFiles.end());
  std::erase_if(selection.files, [&](const std::string& file) { return std::ranges::count(small, file) > 0; });
  TRY(cache.remove(commit, selection.files));
  TRY(cache.remove_if_only(small));
  return *stored;
}

}  // namespace plimsoll
