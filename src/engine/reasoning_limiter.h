#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plimsoll/request.h"

namespace plimsoll {

// Follows a reply's reasoning, and says what to write for the model once the budget is spent.
class ReasoningLimiter {
 public:
  explicit ReasoningLimiter(ReasoningBudget budget)
      : budget_(std::move(budget)), stage_(budget_.open.empty() ? Stage::kReasoning : Stage::kBefore) {}

  std::optional<Token> forced() const;
  // `text` is the token's piece, or a control token's spelling.
  void add(Token token, std::string_view text);

 private:
  enum class Stage : uint8_t { kBefore, kReasoning, kAfter };

  void find_opening();
  void find_end();

  ReasoningBudget budget_;
  Stage stage_;
  std::string tail_;  // enough of the text to find a marker that spans tokens
  uint32_t spent_ = 0;
  size_t written_ = 0;  // of the closing tokens
};

}  // namespace plimsoll
