#include "engine/reasoning_limiter.h"

#include <algorithm>

namespace plimsoll {

std::optional<Token> ReasoningLimiter::forced() const {
  if (stage_ != Stage::kReasoning || spent_ < budget_.tokens || written_ == budget_.close.size()) return std::nullopt;
  return budget_.close[written_];
}

void ReasoningLimiter::add(Token token, std::string_view text) {
  if (stage_ == Stage::kAfter) return;
  if (forced() == token) {
    if (++written_ == budget_.close.size()) stage_ = Stage::kAfter;
    return;
  }
  // A grammar kept out the rest of the closing tokens.
  if (written_ > 0) {
    stage_ = Stage::kAfter;
    return;
  }
  tail_ += text;
  if (stage_ == Stage::kReasoning) ++spent_;
  if (stage_ == Stage::kBefore) find_opening();
  if (stage_ == Stage::kReasoning) find_end();
}

// Only the start of a reply opens reasoning: later on the marker is part of the answer.
void ReasoningLimiter::find_opening() {
  tail_.erase(0, tail_.find_first_not_of(" \t\r\n"));
  if (tail_.starts_with(budget_.open)) {
    tail_.erase(0, budget_.open.size());
    stage_ = Stage::kReasoning;
  } else if (!budget_.open.starts_with(tail_)) {
    stage_ = Stage::kAfter;
  }
}

void ReasoningLimiter::find_end() {
  size_t longest = 0;
  for (const std::string& end : budget_.ends) {
    if (tail_.find(end) != std::string::npos) stage_ = Stage::kAfter;
    longest = std::max(longest, end.size());
  }
  tail_.erase(0, tail_.size() - std::min(tail_.size(), longest));
}

}  // namespace plimsoll
