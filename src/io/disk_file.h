// One file of a disk, open for direct reads if its file system has them.
#pragma once

#include <string>
#include <utility>

#include "plimsoll/result.h"

namespace plimsoll {

class DiskFile {
 public:
  static Result<DiskFile> open(const std::string& path, bool allow_direct);

  DiskFile(DiskFile&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)), direct_(other.direct_) {}
  DiskFile& operator=(DiskFile&&) = delete;
  ~DiskFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  bool direct() const { return direct_; }

 private:
  DiskFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  std::string path_;
  int descriptor_;
  bool direct_ = false;
};

}  // namespace plimsoll
