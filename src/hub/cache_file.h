#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "plimsoll/result.h"

namespace plimsoll {

Error cache_error(const std::string& path, int error_number);

// A file that is only appended to. What is written goes to the disk in steps, and does not stay in the page cache.
class CacheFile {
 public:
  // Creates the file if need be.
  static Result<CacheFile> open(const std::string& path);
  // Holds the file's flock, as huggingface_hub does, until it is destroyed. An error from `while_waiting` gives up.
  static Result<CacheFile> lock(const std::string& path, const std::function<Status()>& while_waiting);

  CacheFile(CacheFile&& other) noexcept
      : path_(std::move(other.path_)),
        descriptor_(std::exchange(other.descriptor_, -1)),
        size_(other.size_),
        unflushed_bytes_(other.unflushed_bytes_) {}
  CacheFile& operator=(CacheFile&&) = delete;
  ~CacheFile();

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  Status append(std::string_view bytes);
  Status clear();
  Status flush();
  // Flushes first, so that after a crash the final name never stands for a part.
  Status finish_as(const std::string& final_path);

 private:
  CacheFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  bool is_still_linked() const;

  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
  uint64_t unflushed_bytes_ = 0;
};

}  // namespace plimsoll
