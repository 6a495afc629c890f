#include "hub/cache.h"

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "formats/paths.h"
#include "formats/source.h"
#include "hub/cache_file.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostRefBytes = 256;

Status make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return cache_error(path, error.value());
  return {};
}

}  // namespace

RepositoryCache::RepositoryCache(const std::string& cache_folder, const HubName& name) {
  const std::string folder_name = "models--" + name.owner + "--" + name.name;
  folder_ = join_path(cache_folder, folder_name);
  locks_folder_ = join_path(cache_folder, ".locks/" + folder_name);
}

std::string RepositoryCache::blob_path(const std::string& hash) const { return folder_ + "/blobs/" + hash; }
std::string RepositoryCache::lock_path(const std::string& hash) const { return locks_folder_ + "/" + hash + ".lock"; }
std::string RepositoryCache::snapshot_path(const std::string& commit) const { return folder_ + "/snapshots/" + commit; }

std::optional<std::string> RepositoryCache::main_commit() const {
  const auto text = read_text_file(*local_files(), folder_ + "/refs/main", kMostRefBytes);
  if (!text.ok() || !is_hex(without_blanks(*text), kSha1Digits)) return std::nullopt;
  return std::string(without_blanks(*text));
}

std::vector<std::string> RepositoryCache::snapshot_files(const std::string& commit) const {
  const fs::path root = snapshot_path(commit);
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end; entry.increment(error)) {
    if (size_on_disk(entry->path())) files.push_back(entry->path().lexically_relative(root));
  }
  std::ranges::sort(files);
  return files;
}

Status RepositoryCache::prepare_for(uint64_t more_bytes) const {
  for (const std::string& path : {folder_ + "/blobs", folder_ + "/refs", folder_ + "/snapshots", locks_folder_}) {
    TRY(make_folder(path));
  }
  std::error_code error;
  const uint64_t available = fs::space(folder_ + "/blobs", error).available;
  if (error || more_bytes <= available) return {};
  return failed("the download needs {}, but {} has {} free; make room, or point HF_HUB_CACHE at another disk",
                Bytes(more_bytes), folder_, Bytes(available));
}

Status RepositoryCache::link(const std::string& commit, const std::string& file, const std::string& hash) const {
  const std::string path = join_path(snapshot_path(commit), file);
  TRY(make_folder(parent_path(path)));
  const fs::path target = fs::path(blob_path(hash)).lexically_relative(parent_path(path));
  std::error_code error;
  if (fs::read_symlink(path, error) == target) return {};
  if (!error || error == std::errc::invalid_argument) fs::remove(path, error);  // another link, or no link
  fs::create_symlink(target, path, error);
  if (error && error != std::errc::file_exists) return cache_error(path, error.value());
  return {};
}

Status RepositoryCache::set_main_commit(const std::string& commit) const {
  TRY_ASSIGN(const CacheFile lock, CacheFile::lock(lock_path("main"), [] { return Status(); }));
  TRY_ASSIGN(CacheFile ref, CacheFile::open(partial_path("main")));
  TRY(ref.clear());
  TRY(ref.append(commit));
  return ref.finish_as(folder_ + "/refs/main");
}

std::optional<uint64_t> size_on_disk(const std::string& path) {
  const auto size = local_files()->size(path);
  return size.ok() ? std::optional(*size) : std::nullopt;
}

}  // namespace plimsoll
