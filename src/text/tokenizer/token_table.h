// Each token's bytes, and the way back from bytes to a token.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

namespace plimsoll::tokenizing {

// Appends the bytes that a spelling stands for. Fails, appending nothing, if no text is spelled that way.
bool append_decoded(Alphabet alphabet, std::string_view spelling, std::string& out);

class TokenTable {
 public:
  static Result<TokenTable> build(const Description& description);

  size_t size() const { return kinds_.size(); }
  Alphabet alphabet() const { return alphabet_; }
  TokenKind kind(Token token) const { return kinds_[token]; }
  std::string_view text(Token token) const { return texts_[token]; }

  // Any token but a fallback byte; an ordinary one comes before others with the same text.
  std::optional<Token> find(std::string_view bytes) const;
  std::optional<Token> find_ordinary(std::string_view bytes) const;
  // The token for one byte: a letter of the byte alphabet, or else the fallback for it.
  std::optional<Token> byte_token(char byte) const { return byte_tokens_[static_cast<unsigned char>(byte)]; }

  Bytes heap_bytes() const;

 private:
  void append(std::string_view spelling, TokenKind kind, bool byte_fallback);
  Status index();
  // Where `bytes` is in the table, or would go.
  std::optional<size_t> slot_of(std::string_view bytes) const;

  Alphabet alphabet_ = Alphabet::kBytes;
  StringList texts_;
  std::vector<TokenKind> kinds_;
  std::vector<Token> slots_;  // a hash table of ids, with linear probing
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace plimsoll::tokenizing
