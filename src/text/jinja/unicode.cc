#include "text/jinja/unicode.h"

#include <utf8proc.h>

namespace plimsoll::jinja {
namespace {

utf8proc_int32_t as_point(char32_t code) { return static_cast<utf8proc_int32_t>(code); }

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(as_point(code));
  return category >= first && category <= last;
}

}  // namespace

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
  while (offset < text.size() && is_space(code_at(text, offset))) offset = next_character(text, offset);
  return offset;
}

size_t end_without_space(std::string_view text) {
  size_t end = text.size();
  while (end > 0 && is_space(code_at(text, previous_character(text, end)))) end = previous_character(text, end);
  return end;
}

}  // namespace plimsoll::jinja
