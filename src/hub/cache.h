#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hub/name.h"

namespace plimsoll {

// One repository's folder in the Hugging Face cache: blobs/HASH holds the bytes, snapshots/COMMIT/PATH links to them,
// and refs/main names the latest commit. Callers have checked every hash, commit and path.
class RepositoryCache {
 public:
  RepositoryCache(const std::string& cache_folder, const HubName& name);

  std::string blob_path(const std::string& hash) const;
  std::string partial_path(const std::string& hash) const { return blob_path(hash) + ".incomplete"; }
  std::string lock_path(const std::string& hash) const;
  std::string snapshot_path(const std::string& commit) const;

  std::optional<std::string> main_commit() const;
  // The files that are really there, by path from the snapshot, sorted.
  std::vector<std::string> snapshot_files(const std::string& commit) const;

  // Makes the folders, and refuses if the disk lacks the room.
  Status prepare_for(uint64_t more_bytes) const;
  Status link(const std::string& commit, const std::string& file, const std::string& hash) const;
  Status set_main_commit(const std::string& commit) const;

 private:
  std::string folder_;
  std::string locks_folder_;
};

// Nothing if there is no such file.
std::optional<uint64_t> size_on_disk(const std::string& path);

}  // namespace plimsoll
