// Which neighbouring tokens merge, into what, and how early.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "text/tokenizer/description.h"
#include "text/tokenizer/token_table.h"

namespace plimsoll::tokenizing {

inline constexpr uint32_t kNeverMerges = std::numeric_limits<uint32_t>::max();

struct Merge {
  uint32_t rank = kNeverMerges;  // the lowest goes first
  Token result = 0;
};

class MergeTable {
 public:
  static Result<MergeTable> build(const Description& description, const TokenTable& vocabulary);

  Merge find(Token left, Token right) const;

  Bytes heap_bytes() const;
  Bytes building_heap_bytes() const { return building_heap_bytes_; }

 private:
  std::vector<uint32_t> row_begins_;  // a row of entries for each left token
  std::vector<uint64_t> entries_;     // right token, rank and result, from the high bits down; sorted in each row
  Bytes building_heap_bytes_;
};

}  // namespace plimsoll::tokenizing
