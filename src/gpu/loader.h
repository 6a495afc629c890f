#pragma once

#include <array>

#include "gpu/accelerator.h"
#include "store/direct_read.h"

namespace plimsoll {

// Takes matrices from the idle disk to the GPU through a pinned buffer, so that the host never holds them whole.
class Loader {
 public:
  Loader(Accelerator& gpu, Disk& disk, std::span<std::byte> pinned, ReadProgress progress)
      : gpu_(gpu), disk_(disk), pinned_(pinned), progress_(progress) {}

  Status add(const StoredMatrix& matrix, std::byte* to);
  // Everything that was added is on the GPU once this returns.
  Status flush();

 private:
  static constexpr size_t kMostPieces = 128;

  struct Piece {
    std::byte* to;
    const std::byte* from;
    size_t bytes;
  };

  Accelerator& gpu_;
  Disk& disk_;
  std::span<std::byte> pinned_;
  ReadProgress progress_;
  std::array<Read, kMostPieces> reads_{};
  std::array<Piece, kMostPieces> pieces_{};
  size_t count_ = 0;
  size_t used_bytes_ = 0;
};

}  // namespace plimsoll
