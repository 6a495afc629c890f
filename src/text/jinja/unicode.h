// Characters as Python's strings class them.
#pragma once

#include <cstddef>
#include <string_view>

#include "base/utf8.h"

namespace plimsoll::jinja {

// At most `most_bytes` of whole characters, for messages.
inline std::string_view excerpt(std::string_view text, size_t most_bytes = 80) {
  return whole_characters(text, most_bytes);
}

// As Python's str methods decide.
bool is_space(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
char32_t to_upper(char32_t code);
char32_t to_lower(char32_t code);

// The first offset from `offset` on that is not white space, and the end of the text without its trailing white space.
size_t skip_space(std::string_view text, size_t offset);
size_t end_without_space(std::string_view text);

}  // namespace plimsoll::jinja
