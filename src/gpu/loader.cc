#include "gpu/loader.h"

namespace plimsoll {

Status Loader::add(const StoredMatrix& matrix, std::byte* to) {
  const uint64_t size = matrix.size().count();
  for (uint64_t done = 0; done < size;) {
    if (count_ == kMostPieces || used_bytes_ == pinned_.size()) TRY(flush());
    const uint64_t offset = matrix.offset + done, lead = offset % kDiskAlignment;
    const uint64_t bytes = std::min(size - done, pinned_.size() - used_bytes_ - lead);
    std::byte* landing = pinned_.data() + used_bytes_;
    reads_[count_] = widened_read(matrix.file, offset, Bytes(bytes), landing, 0);
    pieces_[count_] = {to + done, landing + lead, bytes};
    used_bytes_ += reads_[count_++].size;
    done += bytes;
  }
  return {};
}

Status Loader::flush() {
  TRY(read_all(disk_, std::span(reads_).first(count_), progress_));
  for (const Piece& piece : std::span(pieces_).first(count_)) gpu_.send(piece.to, piece.from, piece.bytes);
  count_ = used_bytes_ = 0;
  gpu_.follow_sends();
  gpu_.set_mark(0);
  return gpu_.wait_for_mark(0);
}

}  // namespace plimsoll
