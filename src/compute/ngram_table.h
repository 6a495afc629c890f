#pragma once

#include <vector>

#include "formats/stored_matrix.h"
#include "store/pages.h"

namespace plimsoll {

// Embeddings of hashed n-grams. The table always stays on disk: a token reads one row for each head, and which ones
// depends only on it and the few tokens before it.
struct NgramTable {
  struct Head {
    uint32_t tokens;  // that it hashes
    uint32_t first_row, rows;
  };

  std::vector<StoredMatrix> parts;  // their rows follow one another; all have one type, without separate scales
  std::vector<Head> heads;
  std::vector<uint64_t> multipliers;  // the newest token's first
  Token separator = 0;                // stands for whatever lies before the start, or before the last of its kind

  uint32_t row_size() const { return parts.front().columns; }
  // For the token in row `at` of the context.
  StoredMatrix row(const PageTable& context, uint32_t at, const Head& head) const;
};

}  // namespace plimsoll
