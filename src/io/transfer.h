// A read in progress, which can take several system calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "io/disk.h"
#include "io/disk_file.h"

namespace plimsoll {

class Transfer {
 public:
  static constexpr Bytes kLargestBufferedPiece = KiB(256);  // what it asks to have in the page cache at once

  struct Piece {
    uint64_t offset;
    uint32_t size;
    std::byte* destination;
  };

  Transfer() = default;
  Transfer(const Read& read, std::span<const DiskFile> files);

  const DiskFile& file() const { return *file_; }
  bool finished() const { return finished_; }

  // What to ask the system for next.
  Piece next_piece() const;

  // Takes the system's answer for next_piece(): a number of bytes, or a negated errno.
  void advance(int64_t result);

  void fail(int error_number);

  // Of a finished transfer. Only this touches the heap, and only for an error.
  Completion completion() const;

 private:
  uint64_t resume_point() const { return done_ - done_ % kDiskAlignment; }

  Read read_{};
  const DiskFile* file_ = nullptr;
  uint64_t done_ = 0;
  int error_number_ = 0;
  bool finished_ = false;
};

}  // namespace plimsoll
