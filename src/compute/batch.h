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

  // While the spec is drafting: what the draft layer takes from the row before the first token. The step replaces it
  // by that of the last row that is kept. If it is empty, zeros stand in.
  std::span<float> draft_state;
  // If set, the rows are tentative. Whoever gets their logits says here how many to keep, and only then does the state
  // block advance, over those alone.
  const uint32_t* kept = nullptr;

  // PageLayout::state_bytes() of memory, aligned to 64, and all zeros for an empty sequence. The step advances it over
  // the tokens in place, so unless they are tentative, a step that fails or is cancelled leaves it good for nothing.
  std::byte* state_block = nullptr;

  uint32_t kept_rows() const { return kept != nullptr ? *kept : static_cast<uint32_t>(tokens.size()); }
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
