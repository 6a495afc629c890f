#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "plimsoll/bytes.h"

namespace plimsoll::server {

// Reads a file's lines in bounded memory, and leaves nothing in the page cache.
class LineReader {
 public:
  struct Line {
    uint64_t number = 0;  // from 1
    std::string text;     // without its end, and cut at the limit
    uint64_t size = 0;    // before it was cut
    bool is_ended = false;
  };

  static Result<LineReader> open(const std::string& path);

  // The next that is not blank.
  Result<std::optional<Line>> next(Bytes most);
  uint64_t offset() const { return offset_; }

 private:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;

  LineReader(std::string path, File file) : path_(std::move(path)), file_(std::move(file)) {}

  std::string path_;
  File file_;
  uint64_t lines_ = 0, offset_ = 0;
};

}  // namespace plimsoll::server
