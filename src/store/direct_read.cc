#include "store/direct_read.h"

namespace plimsoll {

Bytes landing_bytes(const StoredMatrix& matrix) {
  return landing_bytes(matrix.values_size()) + landing_bytes(matrix.scales_size()) * (read_count(matrix) - 1);
}

WeightView view_of(const StoredMatrix& matrix, const std::byte* landing) {
  WeightView view{landing + matrix.offset % kDiskAlignment, matrix.type, matrix.rows, matrix.columns};
  if (!has_separate_scales(matrix.type)) return view;
  landing += landing_bytes(matrix.values_size()).count();
  view.scales = landing + matrix.scales_offset % kDiskAlignment;
  view.group_columns = matrix.group_columns;
  if (!is_affine(matrix.type)) return view;
  landing += landing_bytes(matrix.scales_size()).count();
  view.minimums = landing + matrix.minimums_offset % kDiskAlignment;
  return view;
}

}  // namespace plimsoll
