// Cuts a template into lexemes, with Jinja's `trim_blocks` and `lstrip_blocks` on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plimsoll::jinja {

struct Lexeme {
  enum class Type : uint8_t {
    kEnd,
    kText,
    kPrintOpen,
    kPrintClose,
    kTagOpen,
    kTagClose,
    kName,
    kString,
    kInteger,
    kFloat,
    kSymbol,
  };

  Type type = Type::kEnd;
  std::string text;  // a string's escapes are decoded, and a number has no underscores
  uint32_t line = 1;
};

class Lexer {
 public:
  explicit Lexer(std::string_view source);

  Lexeme next();
  uint32_t line() const { return line_; }

 private:
  enum class Place : uint8_t { kText, kOpening, kPrint, kTag };

  std::string_view rest() const { return std::string_view(source_).substr(offset_); }
  void advance_to(size_t offset);
  bool skip(std::string_view expected);
  bool skip_close(std::string_view close);
  size_t end_of_word_tag(size_t opening, std::string_view word) const;

  std::string text_before(size_t opening);
  std::string raw_text();
  void skip_comment();
  Lexeme opening();
  Lexeme code();
  Lexeme number();
  Lexeme symbol();
  std::string quoted();
  std::string escape();
  std::string escaped_code(size_t digits, int base);

  std::string source_;
  size_t offset_ = 0;
  uint32_t line_ = 1;
  uint32_t open_brackets_ = 0;
  Place place_ = Place::kText;
};

}  // namespace plimsoll::jinja
