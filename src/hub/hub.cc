#include "plimsoll/hub.h"

#include <algorithm>
#include <tuple>

#include "base/errors.h"
#include "base/system.h"
#include "engine/model_parts.h"
#include "hub/cached_model.h"
#include "hub/download.h"
#include "hub/partial_blob.h"
#include "hub/remote.h"
#include "hub/selection.h"
#include "hub/variables.h"

namespace plimsoll {
namespace {

using State = CachedModel::State;

// What a name stands for: a path in the cache, or else some files on the hub.
struct Resolution {
  HubName name;
  RepositoryCache cache;
  std::string cached_path;
  std::shared_ptr<Repository> repository;
  Selection selection;

  const RemoteFile& remote(const std::string& file) const { return repository->files().at(file); }
  // Where it cannot link, huggingface_hub puts the file itself in the snapshot, so the blobs do not tell.
  bool is_in_snapshot(const std::string& file) const {
    return cache.holds(repository->commit(), file, remote(file).size);
  }
  bool has_blob(const std::string& file) const {
    return !remote(file).hash.empty() && size_on_disk(cache.blob_path(remote(file).hash)) == remote(file).size;
  }
  std::string path_in_snapshot() const { return selection.path_under(cache.snapshot_path(repository->commit())); }
};

// `obstacle` is why the hub cannot be asked.
Result<std::string> do_without_hub(const HubName& name, const CachedModel& cached, Error obstacle,
                                   const Watcher& watcher) {
  if (obstacle.kind == ErrorKind::kCancelled || cached.state == State::kAbsent) return obstacle;
  if (cached.state == State::kLacking) {
    obstacle.message += "; the cache lacks " + cached.missing;
    return obstacle;
  }
  if (!cached.missing.empty()) {
    watcher.warn(name.label() + ": the cache has no " + cached.missing +
                 ", and the hub cannot be asked whether the model has; pull it once with the network to settle that");
  }
  return cached.path;
}

Result<Resolution> resolve(const HubSettings& settings, std::string_view text, const Watcher& watcher) {
  TRY_ASSIGN(const HubName name, HubName::parse(text));
  Resolution model{name, RepositoryCache(settings, name)};
  const CachedModel cached = find_cached(name, model.cache);
  if (cached.state == State::kComplete) return Resolution{name, model.cache, cached.path};

  const Patience& patience = cached.state == State::kUnproven ? kWithAFallback : kForFirstContact;
  const auto repository = settings.offline
                              ? failed(
                                    "{} is not complete in {}, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids "
                                    "downloading it",
                                    text, settings.cache_folder)
                              : Repository::open(settings, name, watcher, patience, cached.commit);
  if (!repository.ok()) {
    TRY_ASSIGN(model.cached_path, do_without_hub(name, cached, repository.error(), watcher));
    return model;
  }
  model.repository = *repository;
  const Repository& hub = **repository;
  TRY_ASSIGN(model.selection, select_files(name, hub, name.label(), cached.candidates(hub.files())));
  if (model.cache.main_commit() != hub.commit()) return model;
  std::ignore = model.cache.save_listing(hub.commit(), hub.files());  // the cache may be read-only
  if (!std::ranges::all_of(model.selection.files, [&](const auto& file) { return model.is_in_snapshot(file); })) {
    return model;
  }
  return Resolution{name, model.cache, model.path_in_snapshot()};
}

Result<std::vector<std::string>> files_to_fetch(const Resolution& model) {
  std::vector<std::string> missing;
  for (const std::string& file : model.selection.files) {
    if (model.has_blob(file) || model.is_in_snapshot(file)) continue;
    if (model.remote(file).hash.empty()) {
      return bad_model("{}: the hub withholds the hash of {}; {}", model.name.label(), file,
                       model.repository->settings().credentials->advice());
    }
    missing.push_back(file);
  }
  return missing;
}

Status check_headers(const Resolution& model, const std::vector<std::string>& missing) {
  const auto is_small = [](const auto& file) { return std::ranges::find(kSmallFiles, file) != kSmallFiles.end(); };
  if (std::ranges::all_of(missing, is_small)) return {};
  TRY(open_model(model.repository, model.selection.path_under(model.name.label())));
  trim_malloc();  // the download is to use the memory that the tokenizer took
  return {};
}

Status check_disk(const Resolution& model, const std::vector<std::string>& missing) {
  Bytes still_to_come;
  for (const std::string& file : missing) {
    const auto& [size, hash] = model.remote(file);
    still_to_come += Bytes(size - PartialBlob::resumable_bytes(model.cache.blob_path(hash), size));
  }
  return model.cache.prepare_for(still_to_come.count());
}

Status download(const Resolution& model, const std::vector<std::string>& missing, const DownloadProgress& progress) {
  const auto size_of = [&](const std::string& file) { return Bytes(model.remote(file).size); };
  Bytes total;
  for (const std::string& file : model.selection.files) total += size_of(file);
  Bytes done = total;
  for (const std::string& file : missing) done -= size_of(file);

  for (const std::string& file : missing) {
    const FileProgress report = [&](uint64_t bytes) {
      return !progress || progress(file, done + Bytes(bytes), total) ? model.repository->watcher().check()
                                                                     : cancelled();
    };
    TRY(download_file(*model.repository, file, model.cache, report));
    TRY(report(size_of(file).count()));
    done += size_of(file);
  }
  return {};
}

// Links every blob that is there, so that models pulled at an earlier commit stay usable without the network.
Status publish_snapshot(const Resolution& model) {
  const std::string& commit = model.repository->commit();
  for (const auto& [file, remote] : model.repository->files()) {
    if (!model.has_blob(file) || model.is_in_snapshot(file)) continue;
    TRY(model.cache.place(commit, file, remote.hash, /*is_new=*/false));
  }
  return model.cache.set_main_commit(commit);
}

}  // namespace

Watcher watcher_for(const PullOptions& options) {
  return {[options] { return options.is_cancelled && options.is_cancelled() ? cancelled() : Status(); },
          [options](const std::string& message) {
            if (options.warn) options.warn(message);
          }};
}

Result<std::string> pull_with(const HubSettings& settings, std::string_view name, const DownloadProgress& progress,
                              const PullOptions& options) {
  TRY_ASSIGN(const Resolution model, resolve(settings, name, watcher_for(options)));
  if (!model.repository) return model.cached_path;
  TRY_ASSIGN(const std::vector<std::string> missing, files_to_fetch(model));
  if (options.check_headers) TRY(check_headers(model, missing));
  TRY(check_disk(model, missing));
  // First, so that a snapshot which is left unfinished is known to be.
  TRY(model.cache.save_listing(model.repository->commit(), model.repository->files()));
  TRY(download(model, missing, progress));
  TRY(publish_snapshot(model));
  return model.path_in_snapshot();
}

Result<std::string> pull(std::string_view name, const DownloadProgress& progress, const PullOptions& options) {
  TRY_ASSIGN(const HubSettings settings, HubSettings::from_environment());
  return pull_with(settings, name, progress, options);
}

Result<ModelLocation> locate_headers(std::string_view name, const PullOptions& options) {
  TRY_ASSIGN(const HubSettings settings, HubSettings::from_environment());
  TRY_ASSIGN(const Resolution model, resolve(settings, name, watcher_for(options)));
  if (!model.repository) return ModelLocation{local_files(), model.cached_path};
  return ModelLocation{model.repository, model.selection.path_under(model.name.label())};
}

Result<Model> open_headers(const std::string& name, const OpenOptions& opening, const PullOptions& hub) {
  if (!is_hub_name(name)) return Model::open(name, opening);
  TRY_ASSIGN(const ModelLocation location, locate_headers(name, hub));
  return open_model(location.source, location.path, opening);
}

Result<Vocabulary> open_vocabulary_headers(const std::string& name, const OpenOptions& opening,
                                           const PullOptions& hub) {
  if (!is_hub_name(name)) return Vocabulary::open(name, opening);
  TRY_ASSIGN(const ModelLocation location, locate_headers(name, hub));
  return open_vocabulary(location.source, location.path, opening);
}

bool hub_progress_is_disabled() { return means_yes(variable("HF_HUB_DISABLE_PROGRESS_BARS")); }

}  // namespace plimsoll
