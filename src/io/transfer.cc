#include "io/transfer.h"

#include <algorithm>
#include <cerrno>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr Bytes kLargestDirectPiece = GiB(1);  // one call reads less than 2 GiB

}  // namespace

Transfer::Transfer(const Read& read, std::span<const DiskFile> files) : read_(read), finished_(read.size == 0) {
  CHECK(read.file < files.size() && read.needed <= read.size);
  CHECK((read.offset | read.size | reinterpret_cast<uintptr_t>(read.destination)) % kDiskAlignment == 0);
  file_ = &files[read.file];
}

Transfer::Piece Transfer::next_piece() const {
  const uint64_t start = resume_point();
  const Bytes largest = file_->direct() ? kLargestDirectPiece : kLargestBufferedPiece;
  const auto size = static_cast<uint32_t>(std::min(read_.size - start, largest.count()));
  return {.offset = read_.offset + start, .size = size, .destination = read_.destination + start};
}

void Transfer::advance(int64_t result) {
  if (result == -EINTR) return;
  if (result < 0) {
    fail(static_cast<int>(-result));
    return;
  }
  const uint64_t reached = resume_point() + static_cast<uint64_t>(result);
  const bool file_ended = reached <= done_;
  done_ = std::max(done_, reached);
  finished_ = file_ended || done_ == read_.size;
}

void Transfer::fail(int error_number) {
  error_number_ = error_number;
  finished_ = true;
}

Completion Transfer::completion() const {
  if (error_number_ != 0) {
    return {read_.tag, failed("cannot read {} at byte {}: {}", file_->path(), read_.offset + done_,
                              describe_errno(error_number_))};
  }
  if (done_ < read_.needed) {
    return {read_.tag, bad_model("{} is truncated: it ends before byte {}; download or copy it again", file_->path(),
                                 read_.offset + read_.needed)};
  }
  return {read_.tag, {}};
}

}  // namespace plimsoll
