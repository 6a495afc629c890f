#include "hub/cached_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "formats/catalogue.h"
#include "hub/selection.h"

namespace plimsoll {
namespace {

using State = CachedModel::State;

constexpr size_t kMostNamesShown = 5;

std::string some_of(std::vector<std::string> names) {
  if (names.size() > kMostNamesShown) {
    names[kMostNamesShown] = fmt::format("and {} more", names.size() - kMostNamesShown);
    names.resize(kMostNamesShown + 1);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

// Goes by the list of the commit's files, if the cache has it.
CachedModel judge_by_listing(const HubName& name, const RepositoryCache& cache, const std::string& commit,
                             CachedModel model) {
  const std::optional<Repository::Files> listing = cache.listing(commit);
  if (!listing) return model;
  const auto is_held = [&](const std::string& file) { return cache.holds(commit, file, listing->at(file).size); };
  const std::string snapshot = cache.snapshot_path(commit);
  const std::string index(kSafetensorsIndexName);
  std::vector<std::string> missing;
  if (const auto selection = select_files(name, *local_files(), snapshot, model.candidates(*listing)); selection.ok()) {
    std::ranges::remove_copy_if(selection->files, std::back_inserter(missing), is_held);
    if (missing.empty()) return {State::kComplete, selection->path_under(snapshot)};
  } else if (name.quant.empty() && listing->contains(index) && !is_held(index)) {
    missing = {index};  // without it, the list does not tell which files are the weights
  }
  // Another GGUF model than the name would choose is still a whole one.
  if (missing.empty() || (model.state == State::kUnproven && model.commit.empty())) return model;
  return {State::kLacking, "", model.commit, some_of(missing)};
}

std::string small_files_in_doubt(const RepositoryCache& cache, const std::string& commit, const Selection& selection) {
  std::vector<std::string> names;
  for (const std::string_view file : kSmallFiles) {
    const bool is_there = std::ranges::find(selection.files, file) != selection.files.end();
    if (!is_there && file != kSafetensorsIndexName && !cache.is_known_absent(commit, file)) names.emplace_back(file);
  }
  return some_of(names);
}

CachedModel judge_by_snapshot(const HubName& name, const RepositoryCache& cache, const std::string& commit) {
  const std::string snapshot = cache.snapshot_path(commit);
  const auto selection = select_files(name, *local_files(), snapshot, files_below(snapshot));
  if (!selection.ok()) return {};
  const std::string path = selection->path_under(snapshot);
  if (!read_catalogue(local_files(), path).ok()) return {};
  // A GGUF model needs no other file, and its headers tell whether it is whole.
  if (!selection->entry.empty()) return {selection->is_first_choice ? State::kComplete : State::kUnproven, path};
  return {State::kUnproven, path, commit, small_files_in_doubt(cache, commit, *selection)};
}

}  // namespace

std::vector<std::string> CachedModel::candidates(const Repository::Files& files) const {
  std::vector<std::string> paths;
  for (const auto& [file, unused] : files) {
    if (commit.empty() || !file.ends_with(".gguf")) paths.push_back(file);
  }
  return paths;
}

CachedModel find_cached(const HubName& name, const RepositoryCache& cache) {
  const std::optional<std::string> commit = cache.main_commit();
  if (!commit) return {};
  CachedModel model = judge_by_snapshot(name, cache, *commit);
  if (model.state == State::kComplete) return model;
  return judge_by_listing(name, cache, *commit, std::move(model));
}

}  // namespace plimsoll
