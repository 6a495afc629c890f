#pragma once

#include <cstdint>
#include <string>

#include "hub/cache_file.h"

namespace plimsoll {

// A blob that is being downloaded, by the holder of its lock. Ranges arrive out of order, so the file's size does not
// tell how much of it is whole. Its name does: HASH.plimsoll1-BYTES.incomplete. No other program resumes such a file,
// and a rename records the progress in one step.
class PartialBlob {
 public:
  // Takes over the furthest of the partial files, which may be another program's, and deletes the others.
  static Result<PartialBlob> open(const std::string& blob_path, uint64_t size);
  // Where open() would resume.
  static uint64_t resumable_bytes(const std::string& blob_path, uint64_t size);

  const CacheFile& file() const { return file_; }
  uint64_t saved_bytes() const { return saved_bytes_; }
  // Flushes, then records that the first `whole_bytes` have no gap.
  Status save(uint64_t whole_bytes);
  // Gives the file the blob's name. All of it has been saved.
  Status finish();

 private:
  PartialBlob(std::string blob_path, CacheFile file, uint64_t saved_bytes)
      : blob_path_(std::move(blob_path)), file_(std::move(file)), saved_bytes_(saved_bytes) {}

  std::string blob_path_;
  CacheFile file_;
  uint64_t saved_bytes_;
};

}  // namespace plimsoll
