#pragma once

#include <cstdint>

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

  bool present() const { return rows != 0; }
  Bytes size() const { return Bytes(row_bytes(type, columns)) * rows; }
  StoredMatrix slice(uint64_t first_row, uint32_t row_count) const {
    return {type, row_count, columns, file, offset + first_row * row_bytes(type, columns)};
  }
};

// The three matrices of a SwiGLU feed-forward block or expert: down(silu(gate x) * up x).
struct StoredMlp {
  StoredMatrix gate, up, down;
};

}  // namespace plimsoll
