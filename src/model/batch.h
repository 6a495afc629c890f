#pragma once

#include <span>

#include "plimsoll/chat.h"
#include "store/pages.h"

namespace plimsoll {

// One sequence's share of a forward step.
struct Segment {
  std::span<const Token> tokens;
  const PageTable* context = nullptr;  // its last tokens.size() rows are theirs, and the step fills them
  uint32_t logit_rows = 0;             // how many of the last tokens want logits
};

// The step's rows are the segments' tokens, in order.
using Batch = std::span<const Segment>;

inline uint32_t rows_of(Batch batch) {
  size_t rows = 0;
  for (const Segment& segment : batch) rows += segment.tokens.size();
  return static_cast<uint32_t>(rows);
}

}  // namespace plimsoll
