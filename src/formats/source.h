// Where a model's headers are read from: this machine's files, or a hub before anything is downloaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plimsoll/result.h"

namespace plimsoll {

class Source {
 public:
  virtual ~Source() = default;

  virtual bool is_folder(const std::string& path) const = 0;
  // The names of the files directly in a folder, sorted.
  virtual Result<std::vector<std::string>> list(const std::string& folder) const = 0;
  virtual Result<uint64_t> size(const std::string& path) const = 0;
  // Fills all of `out`, or fails.
  virtual Status read(const std::string& path, uint64_t offset, std::span<std::byte> out) const = 0;
};

// Reads without readahead, and leaves nothing in the page cache.
std::shared_ptr<const Source> local_files();

// A stretch of a file that is read only when someone needs it.
struct FileRange {
  std::string path;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// The bytes of a range. The string has 64 spare bytes of capacity, so simdjson parses it in place.
Result<std::string> read_range(const Source& source, const FileRange& range);

// A whole text file without its byte-order mark, padded likewise; refused if it is longer than `most_bytes`.
Result<std::string> read_text_file(const Source& source, const std::string& path, uint64_t most_bytes);

// Refuses a file whose first bytes show it to be what `git clone` leaves where Git LFS is not installed.
Status refuse_lfs_pointer(std::string_view first_bytes, const std::string& path);

}  // namespace plimsoll
