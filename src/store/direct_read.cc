#include "store/direct_read.h"

namespace plimsoll {

Bytes read_buffer_bytes(const StoredMatrix& matrix) {
  return read_buffer_bytes(matrix.values_size()) + read_buffer_bytes(matrix.scales_size()) * (read_count(matrix) - 1);
}

WeightView view_of(const StoredMatrix& matrix, const std::byte* read_buffer) {
  WeightView view{read_buffer + matrix.offset % kDiskAlignment, matrix.type, matrix.rows, matrix.columns};
  if (!has_separate_scales(matrix.type)) return view;
  read_buffer += read_buffer_bytes(matrix.values_size()).count();
  view.scales = read_buffer + matrix.scales_offset % kDiskAlignment;
  view.group_columns = matrix.group_columns;
  if (!is_affine(matrix.type)) return view;
  read_buffer += read_buffer_bytes(matrix.scales_size()).count();
  view.minimums = read_buffer + matrix.minimums_offset % kDiskAlignment;
  return view;
}

}  // namespace plimsoll
