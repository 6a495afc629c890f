#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/catalogue.h"
#include "plimsoll/bytes.h"
#include "plimsoll/chat.h"
#include "text/marked_text.h"

namespace plimsoll {

// Byte-level BPE, SentencePiece or WordPiece, from GGUF metadata or tokenizer.json. Safe to share between threads.
class Tokenizer {
 public:
  static Result<Tokenizer> load(const Catalogue& catalogue);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Encoding takes at most about 16 bytes of heap for each byte of text, and 48 where NFC triples the text.
  //
  // Plain text: no BOS, and no control token whatever it spells.
  Result<std::vector<Token>> encode(std::string_view text) const;
  // A rendered prompt: a control token, or an added one that looks like markup (<think>), is recognised only where it
  // lies wholly in a trusted span. No BOS is added.
  Result<std::vector<Token>> encode(const MarkedText& text) const;

  // The bytes that a token adds to decoded text; empty for a control token or an id past the vocabulary.
  std::string_view piece(Token token) const;
  // How a token is written in a template, such as "<|im_end|>".
  std::string spelling(Token token) const;
  std::optional<Token> find(std::string_view spelling) const;

  uint32_t size() const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  std::optional<Token> closing() const;  // what follows a text that is embedded
  bool adds_bos() const;                 // whether a raw prompt starts with BOS
  bool adds_space_prefix() const;        // whether encoding puts a space first, which decoding then drops
  bool ends_reply(Token token) const;    // EOS, or the end of a turn, a message or a file

  // The heap that it holds, and the most that loading it took. Both depend on the model's files alone.
  Bytes heap_bytes() const;
  Bytes loading_heap_bytes() const;

 private:
  struct Parts;
  explicit Tokenizer(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll
