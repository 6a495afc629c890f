// Reading a matrix that lies at any offset, with no copy: the read is widened to the disk's alignment, and the matrix
// is used where it lands.
#pragma once

#include "base/rounding.h"
#include "formats/stored_matrix.h"
#include "io/disk.h"
#include "kernels/matmul.h"

namespace plimsoll {

// Enough for this many bytes at any offset.
inline Bytes read_buffer_bytes(Bytes size) { return size.rounded_up(kDiskAlignment) + Bytes(kDiskAlignment); }

inline Read widened_read(uint32_t file, uint64_t offset, Bytes size, std::byte* read_buffer, uint64_t tag) {
  const uint64_t lead = offset % kDiskAlignment, needed = lead + size.count();
  return {file, offset - lead, round_up(needed, kDiskAlignment), needed, read_buffer, tag};
}

// Enough for a matrix of this shape and type at any offset, with its separate scales and minimums.
Bytes read_buffer_bytes(const StoredMatrix& matrix);

// A matrix takes one read, and one more each for separate scales and minimums.
inline constexpr size_t kMostReadsPerMatrix = 3;
constexpr size_t read_count(const StoredMatrix& matrix) {
  return is_affine(matrix.type) ? 3 : has_separate_scales(matrix.type) ? 2 : 1;
}

// Writes read_count(matrix) reads through `out`, and returns it moved past them.
template <class Iterator>
Iterator add_reads(const StoredMatrix& matrix, std::byte* read_buffer, uint64_t tag, Iterator out) {
  *out++ = widened_read(matrix.file, matrix.offset, matrix.values_size(), read_buffer, tag);
  if (!has_separate_scales(matrix.type)) return out;
  std::byte* after_values = read_buffer + read_buffer_bytes(matrix.values_size()).count();
  *out++ = widened_read(matrix.scales_file, matrix.scales_offset, matrix.scales_size(), after_values, tag);
  if (!is_affine(matrix.type)) return out;
  std::byte* after_scales = after_values + read_buffer_bytes(matrix.scales_size()).count();
  *out++ = widened_read(matrix.minimums_file, matrix.minimums_offset, matrix.minimums_size(), after_scales, tag);
  return out;
}

WeightView view_of(const StoredMatrix& matrix, const std::byte* read_buffer);

}  // namespace plimsoll
