#include "hub/cache.h"

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "formats/paths.h"
#include "formats/source.h"
#include "hub/cache_file.h"
#include "hub/listing.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostRefBytes = 256;
constexpr uint64_t kMostListingBytes = 16 << 20;
// Not huggingface_hub's name: with a list under that, it refuses offline a snapshot that lacks so much as the README.
constexpr const char* kOwnListingExtension = ".plimsoll.json";

Status make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return cache_error(path, error.value());
  return {};
}

bool lacks_links(const std::error_code& error) {
  return error == std::errc::operation_not_permitted || error == std::errc::operation_not_supported ||
         error == std::errc::function_not_supported;
}

}  // namespace

RepositoryCache::RepositoryCache(const HubSettings& settings, const HubName& name)
    : uses_symlinks_(settings.uses_symlinks) {
  const std::string folder_name = "models--" + name.owner + "--" + name.name;
  folder_ = join_path(settings.cache_folder, folder_name);
  locks_folder_ = join_path(settings.cache_folder, ".locks/" + folder_name);
}

std::string RepositoryCache::blob_path(const std::string& hash) const { return folder_ + "/blobs/" + hash; }
std::string RepositoryCache::lock_path(const std::string& hash) const { return locks_folder_ + "/" + hash + ".lock"; }
std::string RepositoryCache::snapshot_path(const std::string& commit) const { return folder_ + "/snapshots/" + commit; }

std::optional<std::string> RepositoryCache::main_commit() const {
  const auto text = read_text_file(*local_files(), folder_ + "/refs/main", kMostRefBytes);
  if (!text.ok() || !is_hex(without_blanks(*text), kSha1Digits)) return std::nullopt;
  return std::string(without_blanks(*text));
}

std::vector<std::string> files_below(const std::string& root) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end; entry.increment(error)) {
    if (size_on_disk(entry->path())) files.push_back(entry->path().lexically_relative(root));
  }
  std::ranges::sort(files);
  return files;
}

bool RepositoryCache::holds(const std::string& commit, const std::string& file, uint64_t size) const {
  return size_on_disk(join_path(snapshot_path(commit), file)) == size;
}

std::optional<Repository::Files> RepositoryCache::listing(const std::string& commit) const {
  for (const char* extension : {kOwnListingExtension, ".json"}) {
    auto text = read_text_file(*local_files(), folder_ + "/trees/" + commit + extension, kMostListingBytes);
    if (auto files = text.ok() ? parse_saved_listing(*text) : std::nullopt) return files;
  }
  return std::nullopt;
}

bool RepositoryCache::is_known_absent(const std::string& commit, std::string_view file) const {
  return size_on_disk(join_path(folder_ + "/.no_exist/" + commit, file)).has_value();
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

Status RepositoryCache::place(const std::string& commit, const std::string& file, const std::string& hash,
                              bool is_new) const {
  const std::string path = join_path(snapshot_path(commit), file);
  const std::string blob = blob_path(hash);
  const fs::path target = fs::path(blob).lexically_relative(parent_path(path));
  TRY(make_folder(parent_path(path)));
  std::error_code error;
  if (uses_symlinks_ && fs::read_symlink(path, error) == target) return {};
  fs::remove(path, error);
  if (uses_symlinks_) {
    fs::create_symlink(target, path, error);
    if (!error || error == std::errc::file_exists) return {};
    if (!lacks_links(error)) return cache_error(path, error.value());
  }
  if (!is_new) {  // other snapshots may link to it
    const fs::path stored = fs::canonical(blob, error);
    if (!error) fs::create_hard_link(stored, path, error);
    if (!error) return {};
    if (!lacks_links(error)) return cache_error(path, error.value());
  }
  return rename_in_cache(blob, path);
}

Status RepositoryCache::save_listing(const std::string& commit, const Repository::Files& files) const {
  return replace_file(folder_ + "/trees/" + commit + kOwnListingExtension, format_saved_listing(files));
}

Status RepositoryCache::set_main_commit(const std::string& commit) const {
  return replace_file(folder_ + "/refs/main", commit);
}

Status RepositoryCache::remove(const std::string& commit, std::span<const std::string> files) const {
  std::error_code error;
  for (const std::string& file : files) {
    const std::string own = join_path(snapshot_path(commit), file);
    std::vector<std::string> doomed;
    for (const std::string& path : files_below(folder_)) {
      if (fs::equivalent(own, join_path(folder_, path), error)) doomed.push_back(join_path(folder_, path));
    }
    for (const std::string& path : doomed) {
      if (fs::remove(path, error); error) return cache_error(path, error.value());
    }
  }
  return {};
}

Status RepositoryCache::remove_if_only(std::span<const std::string_view> names) const {
  for (const std::string& path : files_below(folder_ + "/snapshots")) {
    if (std::ranges::count(names, path.substr(path.find('/') + 1)) == 0) return {};
  }
  for (const std::string& blob : files_below(folder_ + "/blobs")) {
    if (!is_hex(blob, kSha1Digits) && !is_hex(blob, kSha256Digits)) return {};
  }
  std::error_code error;
  fs::remove_all(folder_, error);
  return error ? cache_error(folder_, error.value()) : Status();
}

Status RepositoryCache::replace_file(const std::string& path, std::string_view text) const {
  const std::string unfinished = blob_path("main") + ".incomplete";
  for (const std::string& folder : {locks_folder_, parent_path(unfinished), parent_path(path)})
    TRY(make_folder(folder));
  TRY_ASSIGN(const CacheFile lock, CacheFile::lock(lock_path("main"), [] { return Status(); }));
  TRY_ASSIGN(const CacheFile file, CacheFile::open(unfinished));
  TRY(file.truncate(0));
  TRY(file.write(0, text));
  TRY(file.flush());
  return rename_in_cache(unfinished, path);
}

std::optional<uint64_t> size_on_disk(const std::string& path) {
  const auto size = local_files()->size(path);
  return size.ok() ? std::optional(*size) : std::nullopt;
}

}  // namespace plimsoll
