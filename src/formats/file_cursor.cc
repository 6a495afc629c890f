#include "formats/file_cursor.h"

#include <algorithm>

namespace plimsoll {

Error FileCursor::truncated() const {
  return bad_model("{}: truncated or corrupt: the header runs past the end, at byte {}; download it again", path_,
                   end_);
}

Status FileCursor::skip(uint64_t size) {
  if (size > remaining()) return truncated();
  position_ += size;
  return {};
}

Result<std::string_view> FileCursor::take(size_t size) {
  if (size > remaining()) return truncated();
  if (position_ < buffer_position_ || position_ + size > buffer_position_ + buffer_.size()) TRY(refill(size));
  const std::string_view bytes(buffer_.data() + (position_ - buffer_position_), size);
  position_ += size;
  return bytes;
}

Status FileCursor::append_to(std::string& text, uint64_t size) {
  while (size > 0) {
    TRY_ASSIGN(const std::string_view piece, take(std::min<uint64_t>(size, kMostBufferBytes)));
    text += piece;
    size -= piece.size();
  }
  return {};
}

Status FileCursor::refill(size_t least_bytes) {
  CHECK(least_bytes <= kMostBufferBytes);
  const size_t size = std::min<uint64_t>(std::max(least_bytes, next_read_bytes_), remaining());
  next_read_bytes_ = std::min(next_read_bytes_ * 4, kMostBufferBytes);
  if (size > buffer_.capacity()) buffer_ = std::vector<char>();  // never hold the old buffer and the new together
  buffer_.resize(size);
  buffer_position_ = position_;
  return source_.read(path_, position_, std::as_writable_bytes(std::span(buffer_)));
}

}  // namespace plimsoll
