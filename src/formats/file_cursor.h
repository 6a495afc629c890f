#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.h"
#include "formats/source.h"

namespace plimsoll {

// Walks a header of unknown length. Each read is longer than the last, so that a short header costs few bytes and a
// long one few requests.
class FileCursor {
 public:
  static constexpr size_t kMostBufferBytes = 1 << 20;

  // Covers the range; positions count from the start of the file.
  FileCursor(const Source& source, FileRange range)
      : source_(source), path_(std::move(range.path)), position_(range.offset), end_(range.offset + range.size) {}

  const std::string& path() const { return path_; }
  uint64_t position() const { return position_; }
  uint64_t remaining() const { return end_ - position_; }
  Error truncated() const;

  void rewind_to(uint64_t position) { position_ = position; }
  Status skip(uint64_t size);
  // The next `size` bytes, at most kMostBufferBytes; valid until the next call.
  Result<std::string_view> take(size_t size);
  Status append_to(std::string& text, uint64_t size);

  template <class T>
  Result<T> number() {
    static_assert(std::endian::native == std::endian::little);
    TRY_ASSIGN(const std::string_view bytes, take(sizeof(T)));
    T value;
    std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

 private:
  Status refill(size_t least_bytes);

  const Source& source_;
  std::string path_;
  uint64_t position_;
  uint64_t end_;
  std::vector<char> buffer_;
  uint64_t buffer_position_ = 0;
  size_t next_read_bytes_ = 64 << 10;
};

}  // namespace plimsoll
