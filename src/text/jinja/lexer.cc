#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "text/jinja/budget.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

using Type = Lexeme::Type;
constexpr size_t kNowhere = std::string_view::npos;

bool is_one_of(char byte, std::string_view bytes) { return bytes.find(byte) != kNowhere; }
bool is_decimal(char byte) { return byte >= '0' && byte <= '9'; }

bool is_name_byte(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || is_decimal(byte) || byte == '_';
}

size_t find_opening(std::string_view source, size_t offset) {
  for (; offset + 1 < source.size(); ++offset) {
    if (source[offset] == '{' && is_one_of(source[offset + 1], "{%#")) return offset;
  }
  return source.size();
}

}  // namespace

// Jinja reads every kind of line ending as \n, and drops one at the end.
Lexer::Lexer(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  source_.reserve(source.size());
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) source_ += source[i] == '\r' ? '\n' : source[i];
  }
  if (source_.ends_with('\n')) source_.pop_back();
}

Lexeme Lexer::next() {
  while (place_ == Place::kText || place_ == Place::kOpening) {
    const uint32_t line = line_;
    if (rest().empty()) return {Type::kEnd, "", line};
    Lexeme lexeme;
    if (place_ == Place::kText) {
      lexeme = {Type::kText, text_before(find_opening(source_, offset_)), line};
      place_ = Place::kOpening;
    } else {
      lexeme = opening();
    }
    if (lexeme.type != Type::kText || !lexeme.text.empty()) return lexeme;
  }
  return code();
}

void Lexer::advance_to(size_t offset) {
  line_ += static_cast<uint32_t>(std::ranges::count(rest().substr(0, offset - offset_), '\n'));
  offset_ = offset;
}

bool Lexer::skip(std::string_view expected) {
  if (!rest().starts_with(expected)) return false;
  advance_to(offset_ + expected.size());
  return true;
}

// Passes the end of a tag, and the white space that it swallows.
bool Lexer::skip_close(std::string_view close) {
  const bool is_block = close != "}}";
  const char sign = source_[offset_];
  const bool has_sign = sign == '-' || (sign == '+' && is_block);
  if (!rest().substr(has_sign ? 1 : 0).starts_with(close)) return false;
  advance_to(offset_ + close.size() + (has_sign ? 1 : 0));
  if (sign == '-') advance_to(skip_space(source_, offset_));
  if (!has_sign && is_block) skip("\n");
  place_ = Place::kText;
  return true;
}

// Where the closing of `{% word %}` begins, if that is the tag at `opening`.
size_t Lexer::end_of_word_tag(size_t opening, std::string_view word) const {
  const std::string_view source = source_;
  if (!source.substr(opening).starts_with("{%")) return kNowhere;
  size_t offset = skip_space(source, opening + (is_one_of(source_[opening + 2], "+-") ? 3 : 2));
  if (!source.substr(offset).starts_with(word)) return kNowhere;
  offset = skip_space(source, offset + word.size());
  return source.substr(offset + (is_one_of(source_[offset], "+-") ? 1 : 0)).starts_with("%}") ? offset : kNowhere;
}

// The text up to a tag, without the white space that the tag swallows.
std::string Lexer::text_before(size_t opening) {
  std::string_view text = rest().substr(0, opening - offset_);
  const bool starts_line = offset_ == 0 || source_[offset_ - 1] == '\n';
  advance_to(opening);
  if (rest().empty()) return std::string(text);
  const char sign = source_[opening + 2];
  if (sign == '-') {
    text = text.substr(0, end_without_space(text));
  } else if (sign != '+' && source_[opening + 1] != '{') {
    const size_t last_line = text.rfind('\n') + 1;
    if ((last_line > 0 || starts_line) && skip_space(text, last_line) == text.size()) text = text.substr(0, last_line);
  }
  return std::string(text);
}

std::string Lexer::raw_text() {
  if (!skip("%}")) skip_close("%}");  // trim_blocks leaves the line break after `raw`
  for (size_t tag = source_.find("{%", offset_); tag != kNowhere; tag = source_.find("{%", tag + 1)) {
    const size_t close = end_of_word_tag(tag, "endraw");
    if (close == kNowhere) continue;
    std::string text = text_before(tag);
    advance_to(close);
    skip_close("%}");
    return text;
  }
  fail("'raw' has no 'endraw'");
}

void Lexer::skip_comment() {
  const size_t close = source_.find("#}", offset_);
  if (close == kNowhere) fail("a comment is not closed");
  advance_to(close > offset_ && is_one_of(source_[close - 1], "+-") ? close - 1 : close);
  skip_close("#}");
}

Lexeme Lexer::opening() {
  const uint32_t line = line_;
  if (const size_t close = end_of_word_tag(offset_, "raw"); close != kNowhere) {
    advance_to(close);
    return {Type::kText, raw_text(), line};
  }
  const char kind = source_[offset_ + 1];
  advance_to(offset_ + (is_one_of(source_[offset_ + 2], "+-") ? 3 : 2));
  if (kind == '#') {
    skip_comment();
    return {Type::kText, "", line};
  }
  place_ = kind == '{' ? Place::kPrint : Place::kTag;
  return kind == '{' ? Lexeme{Type::kPrintOpen, "{{", line} : Lexeme{Type::kTagOpen, "{%", line};
}

Lexeme Lexer::code() {
  advance_to(skip_space(source_, offset_));
  const uint32_t line = line_;
  if (rest().empty()) return {Type::kEnd, "", line};
  if (open_brackets_ == 0) {
    if (place_ == Place::kPrint && skip_close("}}")) return {Type::kPrintClose, "}}", line};
    if (place_ == Place::kTag && skip_close("%}")) return {Type::kTagClose, "%}", line};
  }
  const char first = source_[offset_];
  if (is_decimal(first)) return number();
  if (first == '"' || first == '\'') return {Type::kString, quoted(), line};
  const size_t begin = offset_;
  while (!rest().empty() && (is_name_byte(source_[offset_]) || is_letter(code_at(source_, offset_)))) {
    offset_ = next_character(source_, offset_);
  }
  return offset_ == begin ? symbol() : Lexeme{Type::kName, source_.substr(begin, offset_ - begin), line};
}

Lexeme Lexer::number() {
  Lexeme lexeme{Type::kInteger, "", line_};
  const auto take = [&](size_t lead, auto accepts) {
    for (const size_t end = offset_ + lead; offset_ < end || accepts(source_[offset_]); ++offset_) {
      if (source_[offset_] != '_') lexeme.text += source_[offset_];
    }
  };
  const auto in_digits = [](char byte) { return is_decimal(byte) || byte == '_'; };
  if (source_[offset_] == '0' && is_one_of(source_[offset_ + 1], "xXoObB")) {
    take(0, is_name_byte);
    return lexeme;
  }
  const bool is_subscript = source_[offset_ - 1] == '.';  // rows.0.1
  take(0, in_digits);
  if (is_subscript) return lexeme;
  if (source_[offset_] == '.' && is_decimal(source_[offset_ + 1])) {
    lexeme.type = Type::kFloat;
    take(1, in_digits);
  }
  if (is_one_of(source_[offset_], "eE")) {
    const size_t lead = is_one_of(source_[offset_ + 1], "+-") ? 2 : 1;
    if (!is_decimal(source_[offset_ + lead])) return lexeme;
    lexeme.type = Type::kFloat;
    take(lead, in_digits);
  }
  return lexeme;
}

Lexeme Lexer::symbol() {
  for (const char* pair : {"//", "**", "==", "!=", "<=", ">="}) {
    if (skip(pair)) return {Type::kSymbol, pair, line_};
  }
  const char byte = source_[offset_];
  if (!is_one_of(byte, "+-*/%~<>=.:|,()[]{}")) {
    fail("unexpected character '{}'", excerpt(rest().substr(0, next_character(rest(), 0))));
  }
  if (is_one_of(byte, "([{")) ++open_brackets_;
  if (is_one_of(byte, ")]}") && open_brackets_ > 0) --open_brackets_;
  ++offset_;
  return {Type::kSymbol, std::string(1, byte), line_};
}

std::string Lexer::quoted() {
  const uint32_t line = line_;
  const char quote = source_[offset_++];
  std::string text;
  while (!rest().empty()) {
    const char byte = source_[offset_];
    advance_to(offset_ + 1);
    if (byte == quote) return text;
    if (byte == '\\') {
      text += escape();
    } else {
      text += byte;
    }
  }
  line_ = line;
  fail("a string is not closed");
}

// What follows a backslash, as Python reads it.
std::string Lexer::escape() {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  if (const size_t index = kLetters.find(source_[offset_]); index != kNowhere) {
    ++offset_;
    return std::string(kMeanings.substr(index, 1));
  }
  if (skip("\n")) return "";
  if (skip("x")) return escaped_code(2, 16);
  if (skip("u")) return escaped_code(4, 16);
  if (skip("U")) return escaped_code(8, 16);
  const std::string_view ahead = rest().substr(0, 3);
  const size_t octal_digits = std::min(ahead.find_first_not_of("01234567"), ahead.size());
  return octal_digits > 0 ? escaped_code(octal_digits, 8) : "\\";
}

std::string Lexer::escaped_code(size_t digits, int base) {
  const std::string_view text = rest().substr(0, digits);
  uint32_t code = 0;
  const char* end = std::from_chars(text.begin(), text.end(), code, base).ptr;
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (static_cast<size_t>(end - text.begin()) != digits || code > 0x10FFFF || is_surrogate) {
    fail("a string has an escape that names no character");
  }
  offset_ += digits;
  return encode_character(code);
}

}  // namespace plimsoll::jinja
