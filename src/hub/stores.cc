#include "hub/stores.h"

#include <simdjson.h>
#include <sys/stat.h>

#include <algorithm>

#include "formats/paths.h"
#include "hub/text.h"
#include "hub/variables.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using Keeper = StoredModel::Keeper;

constexpr uint64_t kMostTextBytes = 1 << 20;

std::string text_of(const fs::path& path) {
  Result<std::string> text = read_text_file(*local_files(), path, kMostTextBytes);
  return text.ok() ? *std::move(text) : std::string();
}

// False if it is not there.
bool add_file(const std::string& path, StoredModel& model) {
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0) return false;
  model.size += Bytes(static_cast<uint64_t>(facts.st_size));
  model.modified = std::max<int64_t>(model.modified, facts.st_mtime);
  return true;
}

// A folder that is laid out as a repository is: GGUF models, safetensors, or both.
void add_repository(HubName name, const std::string& root, Keeper keeper, std::vector<StoredModel>& models) {
  const auto add = [&](std::span<const std::string> among) {
    const Result<Selection> selection = select_files(name, *local_files(), root, among);
    if (!selection.ok()) return;
    models.push_back(
        {name.repository() + (name.quant.empty() ? "" : ":") + name.quant, selection->path_under(root), keeper});
    for (const std::string& file : selection->files) add_file(join_path(root, file), models.back());
  };
  std::vector<std::string> files = files_below(root);
  for (const std::string& quant : list_quants(files)) {
    name.quant = quant;
    add(files);
  }
  name.quant.clear();
  std::erase_if(files, [](const std::string& file) { return file.ends_with(".gguf"); });
  add(files);
}

// A manifest lies at HOST/NAMESPACE/NAME/TAG, and the usual host and namespace go unsaid.
std::string ollama_name(std::string manifest) {
  manifest[manifest.rfind('/')] = ':';
  const std::string_view host = std::string_view(manifest).substr(0, manifest.find('/'));
  if (!host.ends_with(".ollama.ai")) return manifest;
  manifest.erase(0, host.size() + 1);
  return manifest.starts_with("library/") ? manifest.substr(manifest.find('/') + 1) : manifest;
}

// One with an adapter is left out: without that, it would be another model.
void add_ollama_model(const fs::path& root, const std::string& manifest, std::vector<StoredModel>& models) {
  simdjson::dom::parser parser;
  simdjson::dom::array layers;
  if (std::ranges::count(manifest, '/') != 3 ||
      parser.parse(text_of(root / "manifests" / manifest))["layers"].get(layers) != simdjson::SUCCESS) {
    return;
  }
  StoredModel model{.name = ollama_name(manifest), .keeper = Keeper::kOllama};
  for (const simdjson::dom::element layer : layers) {
    constexpr std::string_view kHash = "sha256:";
    std::string_view type, digest;
    if (layer["mediaType"].get(type) != simdjson::SUCCESS || layer["digest"].get(digest) != simdjson::SUCCESS) return;
    if (type.ends_with(".adapter") || !digest.starts_with(kHash)) return;
    digest.remove_prefix(kHash.size());
    if (type.ends_with(".image.model") && is_hex(digest, kSha256Digits))
      model.path = root / "blobs" / ("sha256-" + std::string(digest));
    if (type.ends_with(".system") || type.ends_with(".params") || type.ends_with(".messages"))
      model.warning = "Ollama's own system prompt and parameters for " + model.name + " are not used";
  }
  if (add_file(model.path, model)) models.push_back(std::move(model));
}

}  // namespace

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    entries.push_back(entry->path());
  std::ranges::sort(entries);
  return entries;
}

void add_hub_models(const HubSettings& settings, std::vector<StoredModel>& models) {
  constexpr std::string_view kPrefix = "models--";
  for (const fs::path& folder : entries_of(settings.cache_folder)) {
    std::string text = folder.filename();
    const size_t dashes = text.find("--", kPrefix.size());
    if (!text.starts_with(kPrefix) || dashes == std::string::npos) continue;
    const Result<HubName> name = HubName::parse(text.replace(dashes, 2, "/").replace(0, kPrefix.size(), "hf:"));
    if (!name.ok()) continue;
    const RepositoryCache cache(settings, *name);
    if (const auto commit = cache.main_commit())
      add_repository(*name, cache.snapshot_path(*commit), Keeper::kHubCache, models);
  }
}

// Its Linux service has a home of its own.
void add_ollama_models(std::vector<StoredModel>& models) {
  const std::string given = variable("OLLAMA_MODELS");
  const std::vector<fs::path> usual{expand_path("~/.ollama/models"), "/usr/share/ollama/.ollama/models"};
  for (const fs::path& root : given.empty() ? usual : std::vector<fs::path>{given}) {
    for (const std::string& manifest : files_below(root / "manifests")) add_ollama_model(root, manifest, models);
  }
}

void add_lm_studio_models(std::vector<StoredModel>& models) {
  const std::string pointer(without_blanks(text_of(expand_path("~/.lmstudio-home-pointer"))));
  for (const std::string& home : {pointer, expand_path("~/.lmstudio"), expand_path("~/.cache/lm-studio")}) {
    if (home.empty()) continue;
    simdjson::dom::parser parser;
    std::string_view moved;
    const bool is_moved =
        parser.parse(text_of(home + "/settings.json"))["downloadsFolder"].get(moved) == simdjson::SUCCESS;
    for (const fs::path& owner : entries_of(is_moved ? fs::path(moved) : fs::path(home) / "models")) {
      for (const fs::path& folder : entries_of(owner))
        add_repository({owner.filename(), folder.filename()}, folder, Keeper::kLmStudio, models);
    }
  }
}

}  // namespace plimsoll
