// Finds the tokens that are taken from the text before any splitting or merging.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

namespace plimsoll::tokenizing {

// Where a text may yield the tokens that structure a conversation.
struct Trust {
  std::span<const TextRange> ranges;  // in order
  bool tags_anywhere = false;         // those that only look like markup, such as <think>; never control tokens

  bool covers(TextRange range) const;
};

class AddedTokens {
 public:
  struct Found {
    Token token;
    TextRange range;  // with any white space that the token strips
  };

  // Trust is known only for the text as it came, so control tokens and tags are always looked for there.
  static AddedTokens for_raw_text(const std::vector<AddedToken>& tokens);
  static AddedTokens for_normalized_text(const std::vector<AddedToken>& tokens, const Normalizer& normalizer);

  // The leftmost, and there the longest, at or after `from`.
  std::optional<Found> find(std::string_view text, size_t from, const Trust& trust) const;

  Bytes heap_bytes() const;

 private:
  struct Entry {
    uint32_t begin;  // in texts_
    uint32_t size;
    Token token;
    bool control;
    bool tag;
    bool strips_left;
    bool strips_right;
  };

  void add(const AddedToken& token, std::string_view text);
  void sort();
  std::string_view text_of(const Entry& entry) const;
  const Entry* longest_at(std::string_view text, size_t at, const Trust& trust) const;

  std::string texts_;
  std::vector<Entry> entries_;  // sorted by text
  std::bitset<256> first_bytes_;
};

}  // namespace plimsoll::tokenizing
