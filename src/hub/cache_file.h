#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "plimsoll/result.h"

namespace plimsoll {

Error cache_error(const std::string& path, int error_number);

// An open file in the cache. It may be renamed meanwhile; errors give the name that it was opened by.
class CacheFile {
 public:
  // Creates the file if need be.
  static Result<CacheFile> open(const std::string& path);
  // Holds the file's flock, as huggingface_hub does, until it is destroyed. An error from `while_waiting` gives up.
  static Result<CacheFile> lock(const std::string& path, const std::function<Status()>& while_waiting);

  CacheFile(CacheFile&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  CacheFile& operator=(CacheFile&&) = delete;
  ~CacheFile();

  Status write(uint64_t offset, std::string_view bytes) const;
  // Leaves nothing in the page cache.
  Status read(uint64_t offset, std::span<char> out) const;
  Status reserve(uint64_t size) const;
  Status truncate(uint64_t size) const;
  // Puts what was written on the disk, and takes it out of the page cache.
  Status flush() const;

 private:
  CacheFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  bool is_still_linked() const;

  std::string path_;
  int descriptor_;
};

Status rename_in_cache(const std::string& from, const std::string& to);

}  // namespace plimsoll
