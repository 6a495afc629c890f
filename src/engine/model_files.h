// Tells whether a model's files are still what they were, and whether stored work was computed from them.
#pragma once

#include <ctime>
#include <mutex>
#include <optional>
#include <vector>

#include "formats/catalogue.h"
#include "store/descriptor.h"
#include "store/digest.h"

namespace plimsoll {

// Holds the files open, so that it follows them as an engine does when they are renamed or deleted. Thread-safe.
class ModelFiles {
 public:
  // Files that are not on this machine count as never changing.
  explicit ModelFiles(const Catalogue& catalogue);

  // An error from the first write to any file onwards. It costs a system call a file, and no heap unless it fails.
  Status check_unchanged();

  // Covers each file's size, inode, times of modification and of change (which no program can set back) and a few
  // samples, so a copy has another. It fails if a path has come to name another file than the one that was opened.
  Result<Digest> identity();
  // Adds what an identity can miss: all contents of the files whose times do not show every write.
  Result<Digest> strengthen(Digest identity);
  // Of contents alone, so a copy has the same: all headers, and samples of every tensor. Only the first call reads.
  Result<Digest> fingerprint(const Catalogue& catalogue);

 private:
  struct File {
    std::string path;
    Descriptor descriptor;
    uint64_t size = 0;
    timespec modified{}, changed{};
    std::optional<Digest> samples;  // once identity() has read them
  };

  Status check_locked();
  Status check(File& file) const;
  Result<Digest> add_samples(Digest digest, const File& file, Digest& alone) const;

  std::mutex mutex_;
  std::vector<File> files_;
  Descriptor writers_;
  Status state_;
  std::optional<Digest> fingerprint_;
};

}  // namespace plimsoll
