#pragma once

#include <algorithm>
#include <span>

#include "plimsoll/chat.h"
#include "store/pages.h"

namespace plimsoll {

// One sequence's share of a forward step.
struct Segment {
  std::span<const Token> tokens;
  const PageTable* context = nullptr;  // its last tokens.size() rows are theirs, and the step fills them
  uint32_t logit_rows = 0;             // how many of the last tokens want logits

  // These two count only while the spec is drafting, and may overlap. A state is spec.width floats: a row's residual
  // after the final norm.
  std::span<const float> previous_state;  // of the row before the first token; if empty, zeros stand in
  std::span<float> states;                // receives those of the last tokens, as many as it has room for

  // PageLayout::state_bytes() of memory, aligned to 64, and all zeros for an empty sequence. The step advances it over
  // the tokens in place, so a step that fails or is cancelled leaves it good for nothing.
  std::byte* state_block = nullptr;
};

// The step's rows are the segments' tokens, in order.
using Batch = std::span<const Segment>;

inline uint32_t rows_of(Batch batch) {
  size_t rows = 0;
  for (const Segment& segment : batch) rows += segment.tokens.size();
  return static_cast<uint32_t>(rows);
}

// The most rows that any of its sequences has, the new ones included.
inline uint32_t longest_context_of(Batch batch) {
  uint32_t longest = 0;
  for (const Segment& segment : batch) longest = std::max(longest, segment.context->rows());
  return longest;
}

}  // namespace plimsoll
