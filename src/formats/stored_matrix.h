#pragma once

#include <cstdint>
#include <tuple>

#include "formats/weight_type.h"
#include "plimsoll/bytes.h"

namespace plimsoll {

// Where a matrix lies on disk: `rows` rows of `columns` values, one after another. A vector is one row.
struct StoredMatrix {
  WeightType type = WeightType::F32;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t file = 0;  // index into Catalogue::files
  uint64_t offset = 0;
  // Only if has_separate_scales(type). With one scale a row, the group is the row.
  uint32_t group_columns = 0;
  uint32_t scales_file = 0;
  uint64_t scales_offset = 0;
  // For a vector: what is added to each value as it is loaded, and whether its rows then become columns.
  float addend = 0;
  bool transposed = false;
  // NVFP4 may have a float that multiplies all values, for each matrix of a stack. These lie where scales would.
  uint16_t factor_count = 0;
  // Only if is_affine(type).
  uint32_t minimums_file = 0;
  uint64_t minimums_offset = 0;

  bool present() const { return rows != 0; }
  auto identity() const { return std::tuple(file, offset, rows, columns, type); }
  Bytes values_size() const { return Bytes(row_bytes(type, columns)) * rows; }
  Bytes scales_size() const { return Bytes(row_scale_bytes(type, columns, group_columns)) * rows; }
  Bytes minimums_size() const { return is_affine(type) ? scales_size() : Bytes(); }
  Bytes size() const { return values_size() + scales_size() + minimums_size(); }
  StoredMatrix factors() const {
    return {WeightType::F32, factor_count > 0 ? 1U : 0U, factor_count, scales_file, scales_offset};
  }
  StoredMatrix slice(uint64_t first_row, uint32_t row_count) const {
    StoredMatrix part = *this;
    part.rows = row_count;
    part.offset += first_row * row_bytes(type, columns);
    part.scales_offset += first_row * row_scale_bytes(type, columns, group_columns);
    if (is_affine(type)) part.minimums_offset += part.scales_offset - scales_offset;
    return part;
  }
};

// The three matrices of a SwiGLU feed-forward block or expert: down(silu(gate x) * up x).
struct StoredMlp {
  StoredMatrix gate, up, down;
};

}  // namespace plimsoll
