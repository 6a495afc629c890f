#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <array>

namespace plimsoll::jinja {
namespace {

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

utf8proc_int32_t as_point(char32_t code) { return static_cast<utf8proc_int32_t>(code); }

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(as_point(code));
  return category >= first && category <= last;
}

}  // namespace

size_t next_char(std::string_view text, size_t offset) {
  ++offset;
  while (offset < text.size() && continues(text[offset])) ++offset;
  return offset;
}

size_t previous_char(std::string_view text, size_t offset) {
  --offset;
  while (offset > 0 && continues(text[offset])) --offset;
  return offset;
}

size_t count_chars(std::string_view text) {
  size_t count = !text.empty() && continues(text[0]) ? 1 : 0;
  for (const char byte : text) count += continues(byte) ? 0 : 1;
  return count;
}

size_t offset_of_char(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) offset = next_char(text, offset);
  return offset;
}

std::string_view excerpt(std::string_view text, size_t most_bytes) {
  return text.size() <= most_bytes ? text : text.substr(0, previous_char(text, most_bytes + 1));
}

char32_t code_at(std::string_view text, size_t offset) {
  const auto size = static_cast<utf8proc_ssize_t>(next_char(text, offset) - offset);
  utf8proc_int32_t code = 0;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data() + offset);
  return utf8proc_iterate(bytes, size, &code) == size ? static_cast<char32_t>(code) : U'\uFFFD';
}

std::string encode_char(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(as_point(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85 ||
         (code > 0x85 && in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP));
}

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_digit(char32_t code) { return utf8proc_category(as_point(code)) == UTF8PROC_CATEGORY_ND; }
bool is_upper(char32_t code) { return utf8proc_category(as_point(code)) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return utf8proc_category(as_point(code)) == UTF8PROC_CATEGORY_LL; }
char32_t to_upper(char32_t code) { return static_cast<char32_t>(utf8proc_toupper(as_point(code))); }
char32_t to_lower(char32_t code) { return static_cast<char32_t>(utf8proc_tolower(as_point(code))); }

size_t skip_space(std::string_view text, size_t offset) {
  while (offset < text.size() && is_space(code_at(text, offset))) offset = next_char(text, offset);
  return offset;
}

size_t end_without_space(std::string_view text) {
  size_t end = text.size();
  while (end > 0 && is_space(code_at(text, previous_char(text, end)))) end = previous_char(text, end);
  return end;
}

}  // namespace plimsoll::jinja
