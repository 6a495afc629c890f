#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/merge_table.h"
#include "text/tokenizer/token_table.h"

namespace plimsoll::tokenizing {

// Byte-pair encoding of one word at a time. SentencePiece takes a whole prompt as one word, so n symbols cost
// O(n log n) time and, besides the output, 8n bytes.
class WordEncoder {
 public:
  WordEncoder(const TokenTable& vocabulary, const MergeTable& merges, const MergeOptions& options)
      : vocabulary_(vocabulary), merges_(merges), options_(options) {}

  void append(std::string_view word, std::vector<Token>& out);

 private:
  std::optional<Token> find_whole(std::string_view word) const;
  void append_symbols(std::string_view word, std::vector<Token>& out) const;
  bool append_bytes(std::string_view bytes, std::vector<Token>& out) const;
  // Merges in place, and leaves a negative number in each cell that no longer starts a symbol.
  void merge(std::span<Token> symbols);

  const TokenTable& vocabulary_;
  const MergeTable& merges_;
  const MergeOptions& options_;
  std::vector<uint32_t> scratch_;
};

}  // namespace plimsoll::tokenizing
