// Reading a matrix that lies at any offset, with no copy: the read is widened to the disk's alignment, and the matrix
// is used where it lands.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "base/rounding.h"
#include "formats/stored_matrix.h"
#include "io/disk.h"
#include "kernels/matmul.h"

namespace plimsoll {

// Enough for a matrix of this size at any offset.
inline Bytes landing_bytes(Bytes size) { return size.rounded_up(kDiskAlignment) + Bytes(kDiskAlignment); }

inline Read read_of(const StoredMatrix& matrix, std::byte* landing, uint64_t tag) {
  const uint64_t lead = matrix.offset % kDiskAlignment, needed = lead + matrix.size().count();
  return {matrix.file, matrix.offset - lead, round_up(needed, kDiskAlignment), needed, landing, tag};
}

inline WeightView view_of(const StoredMatrix& matrix, const std::byte* landing) {
  return {landing + matrix.offset % kDiskAlignment, matrix.type, matrix.rows, matrix.columns};
}

// Told the bytes that have just arrived. Returning false cancels.
using ReadProgress = FunctionRef<bool(Bytes)>;

// Performs the reads on an idle disk, in pieces that keep it busy, and leaves it idle whatever happens.
Status read_all(Disk& disk, std::span<const Read> reads, ReadProgress progress);

}  // namespace plimsoll
