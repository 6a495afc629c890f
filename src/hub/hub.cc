#include "plimsoll/hub.h"

#include <algorithm>
#include <optional>

#include "base/errors.h"
#include "formats/catalogue.h"
#include "formats/paths.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/remote.h"
#include "hub/repository.h"
#include "hub/selection.h"
#include "hub/settings.h"

namespace plimsoll {
namespace {

struct CachedModel {
  std::string path;
  bool is_settled;  // the hub need not be asked
};

std::optional<CachedModel> find_cached(const HubName& name, const RepositoryCache& cache) {
  const auto commit = cache.main_commit();
  if (!commit) return std::nullopt;
  const std::string snapshot = cache.snapshot_path(*commit);
  const auto selection = select_files(name, *local_files(), snapshot, cache.snapshot_files(*commit));
  if (!selection.ok()) return std::nullopt;
  const std::string path = selection->path_under(snapshot);
  return CachedModel{path, selection->is_first_choice && read_catalogue(local_files(), path).ok()};
}

// Where it cannot link, huggingface_hub puts the file itself in the snapshot, so the blobs do not tell.
bool is_in_snapshot(const std::string& file, const Repository& repository, const RepositoryCache& cache) {
  return size_on_disk(join_path(cache.snapshot_path(repository.commit()), file)) == repository.files().at(file).size;
}

bool is_in_main_snapshot(const Selection& selection, const Repository& repository, const RepositoryCache& cache) {
  return cache.main_commit() == repository.commit() && std::ranges::all_of(selection.files, [&](const auto& file) {
           return is_in_snapshot(file, repository, cache);
         });
}

// What a name stands for: a path in the cache, or else some files on the hub.
struct Resolution {
  HubName name;
  RepositoryCache cache;
  std::string cached_path;
  std::shared_ptr<Repository> repository;
  Selection selection;
};

Result<Resolution> resolve(std::string_view text) {
  TRY_ASSIGN(const HubName name, HubName::parse(text));
  TRY_ASSIGN(const HubSettings settings, HubSettings::from_environment());
  const RepositoryCache cache(settings.cache_folder, name);
  const auto cached = find_cached(name, cache);
  if (cached && (cached->is_settled || settings.offline)) return Resolution{name, cache, cached->path};
  if (settings.offline) {
    return failed("{} is not complete in {}, and HF_HUB_OFFLINE forbids downloading it", text, settings.cache_folder);
  }

  const auto repository = Repository::open(settings, name);
  if (!repository.ok() && cached) return Resolution{name, cache, cached->path};
  TRY(repository);
  std::vector<std::string> paths;
  for (const auto& [path, unused] : (*repository)->files()) paths.push_back(path);
  TRY_ASSIGN(Selection selection, select_files(name, **repository, name.label(), paths));
  if (is_in_main_snapshot(selection, **repository, cache)) {
    return Resolution{name, cache, selection.path_under(cache.snapshot_path((*repository)->commit()))};
  }
  return Resolution{name, cache, "", *repository, std::move(selection)};
}

bool has_blob(const RepositoryCache& cache, const RemoteFile& file) {
  return !file.hash.empty() && size_on_disk(cache.blob_path(file.hash)) == file.size;
}

// Gives the files that the cache lacks, having checked that they can be fetched and stored.
Result<std::vector<std::string>> prepare_download(const Resolution& model) {
  std::vector<std::string> missing;
  Bytes still_to_come;
  for (const std::string& file : model.selection.files) {
    const RemoteFile& remote = model.repository->files().at(file);
    if (has_blob(model.cache, remote) || is_in_snapshot(file, *model.repository, model.cache)) continue;
    if (remote.hash.empty()) {
      return bad_model(
          "{}: the hub withholds the hash of {}; for a gated model, ask for access on its page and set HF_TOKEN",
          model.name.label(), file);
    }
    missing.push_back(file);
    still_to_come += Bytes(remote.size) - Bytes(size_on_disk(model.cache.partial_path(remote.hash)).value_or(0));
  }
  TRY(model.cache.prepare_for(still_to_come.count()));
  return missing;
}

Status download(const Resolution& model, const std::vector<std::string>& missing, const DownloadProgress& progress) {
  const auto size_of = [&](const std::string& file) { return Bytes(model.repository->files().at(file).size); };
  Bytes total;
  for (const std::string& file : model.selection.files) total += size_of(file);
  Bytes done = total;
  for (const std::string& file : missing) done -= size_of(file);

  for (const std::string& file : missing) {
    const FileProgress report = [&](uint64_t bytes) {
      return !progress || progress(file, done + Bytes(bytes), total) ? Status() : cancelled();
    };
    TRY(download_blob(*model.repository, file, model.cache, report));
    TRY(report(size_of(file).count()));
    done += size_of(file);
  }
  return {};
}

// Links every blob that is there, so that models pulled at an earlier commit stay usable without the network.
Status publish_snapshot(const Repository& repository, const RepositoryCache& cache) {
  for (const auto& [file, remote] : repository.files()) {
    if (has_blob(cache, remote)) TRY(cache.link(repository.commit(), file, remote.hash));
  }
  return cache.set_main_commit(repository.commit());
}

}  // namespace

Result<std::string> pull(std::string_view name, const DownloadProgress& progress) {
  TRY_ASSIGN(const Resolution model, resolve(name));
  if (!model.repository) return model.cached_path;
  TRY_ASSIGN(const std::vector<std::string> missing, prepare_download(model));
  TRY(download(model, missing, progress));
  TRY(publish_snapshot(*model.repository, model.cache));
  return model.selection.path_under(model.cache.snapshot_path(model.repository->commit()));
}

Result<ModelLocation> locate_headers(std::string_view name) {
  TRY_ASSIGN(const Resolution model, resolve(name));
  if (!model.repository) return ModelLocation{local_files(), model.cached_path};
  return ModelLocation{model.repository, model.selection.path_under(model.name.label())};
}

}  // namespace plimsoll
