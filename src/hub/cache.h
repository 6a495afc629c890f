#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hub/name.h"
#include "hub/repository.h"

namespace plimsoll {

// One repository's folder in the Hugging Face cache: blobs/HASH holds the bytes, snapshots/COMMIT/PATH links to them,
// and refs/main names the latest commit. Callers have checked every hash, commit and path.
class RepositoryCache {
 public:
  RepositoryCache(const HubSettings& settings, const HubName& name);

  std::string blob_path(const std::string& hash) const;
  std::string lock_path(const std::string& hash) const;
  std::string snapshot_path(const std::string& commit) const;

  std::optional<std::string> main_commit() const;
  bool holds(const std::string& commit, const std::string& file, uint64_t size) const;
  // All the commit's files, without their hashes, if we or huggingface_hub have kept the list.
  std::optional<Repository::Files> listing(const std::string& commit) const;
  // Whether huggingface_hub has noted that the commit has no such file.
  bool is_known_absent(const std::string& commit, std::string_view file) const;

  // Makes the folders, and refuses if the disk lacks the room.
  Status prepare_for(uint64_t more_bytes) const;
  // Links a blob into a snapshot. Where there are no symbolic links, a new blob moves there, as in huggingface_hub.
  Status place(const std::string& commit, const std::string& file, const std::string& hash, bool is_new) const;
  Status save_listing(const std::string& commit, const Repository::Files& files) const;
  Status set_main_commit(const std::string& commit) const;
  // Deletes these files of a commit, with their blobs and every other link to those.
  Status remove(const std::string& commit, std::span<const std::string> files) const;
  // Deletes the whole folder if no download is unfinished, and no snapshot holds a file but those named.
  Status remove_if_only(std::span<const std::string_view> names) const;

 private:
  Status replace_file(const std::string& path, std::string_view text) const;

  std::string folder_;
  std::string locks_folder_;
  bool uses_symlinks_;
};

// The files that are really there, by path from `root`, sorted.
std::vector<std::string> files_below(const std::string& root);
// Nothing if there is no such file.
std::optional<uint64_t> size_on_disk(const std::string& path);

}  // namespace plimsoll
