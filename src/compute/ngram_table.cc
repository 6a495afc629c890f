#include "compute/ngram_table.h"

#include "base/errors.h"

namespace plimsoll {

StoredMatrix NgramTable::row(const PageTable& context, uint32_t at, const Head& head) const {
  uint64_t hash = static_cast<uint64_t>(context.token(at)) * multipliers[0];
  bool separated = false;
  for (uint32_t back = 1; back < head.tokens; ++back) {
    separated = separated || back > at || context.token(at - back) == separator;
    hash ^= static_cast<uint64_t>(separated ? separator : context.token(at - back)) * multipliers[back];
  }
  uint64_t index = head.first_row + hash % head.rows;
  auto part = parts.begin();
  for (; part != parts.end() && index >= part->rows; ++part) index -= part->rows;
  CHECK(part != parts.end());  // the reader has checked each head's range
  return part->slice(index, 1);
}

}  // namespace plimsoll
