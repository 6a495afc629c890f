#include <algorithm>

#include "base/errors.h"
#include "hub/cached_model.h"
#include "hub/remote.h"
#include "hub/selection.h"
#include "plimsoll/library.h"

namespace plimsoll {

Result<std::vector<HubChoice>> list_choices(std::string_view text, const PullOptions& options) {
  TRY_ASSIGN(const HubSettings settings, HubSettings::from_environment());
  TRY_ASSIGN(HubName name, HubName::parse(text));
  name.quant.clear();
  const RepositoryCache cache(settings, name);
  const CachedModel cached = find_cached(name, cache);
  const auto listing = cache.listing(cache.main_commit().value_or(""));
  std::vector<HubChoice> choices;
  if (settings.offline || (listing && list_quants(CachedModel().candidates(*listing)).size() < 2)) return choices;

  TRY_ASSIGN(const auto hub, Repository::open(settings, name, watcher_for(options), kWithAFallback, ""));
  const std::vector<std::string> paths = CachedModel().candidates(hub->files());
  const Result<Selection> usual = select_files(name, *hub, name.label(), cached.candidates(hub->files()));
  for (const std::string& quant : list_quants(paths)) {
    name.quant = quant;
    const Result<Selection> selection = select_files(name, *hub, name.label(), paths);
    if (!selection.ok()) continue;  // it lacks a part
    choices.push_back({name.label() + ":" + quant, Bytes(), usual.ok() && usual->entry == selection->entry});
    for (const std::string& file : selection->files) choices.back().download += Bytes(hub->files().at(file).size);
  }
  std::ranges::stable_sort(choices, {}, &HubChoice::download);
  return choices;
}

}  // namespace plimsoll
