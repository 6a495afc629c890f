#pragma once

#include <array>
#include <span>

#include "plimsoll/chat.h"

namespace plimsoll {

// Guesses that a text goes on as it did where its last tokens came before. Every new token shows whether that would
// have been right, so it learns its chances without any draft being tried.
class PromptLookup {
 public:
  // `text` begins with the last call's.
  void follow(std::span<const Token> text);

  bool has_match() const { return matched_ > 0; }
  // These two need a match. A guess that runs into the end of the text repeats itself.
  Token guess(std::span<const Token> text, uint32_t index) const { return text[source_ + index % (seen_ - source_)]; }
  // That a guess is right, if those before it were.
  double chance(uint32_t index) const;

 private:
  struct Record {
    float right = 0, all = 0;
  };

  void search(std::span<const Token> text);

  size_t seen_ = 0, source_ = 0;   // the guess for text[seen_] is text[source_]
  uint32_t matched_ = 0;           // how many tokens before those two are the same
  std::array<Record, 8> records_;  // by the length of the match
};

}  // namespace plimsoll
