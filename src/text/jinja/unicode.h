// Python counts characters where we keep UTF-8. A character here is a byte and the continuation bytes after it, so
// malformed text passes through unchanged.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace plimsoll::jinja {

size_t next_char(std::string_view text, size_t offset);
size_t previous_char(std::string_view text, size_t offset);
size_t count_chars(std::string_view text);
// The end of the text if it has fewer characters.
size_t offset_of_char(std::string_view text, size_t index);
// At most `most_bytes` of whole characters, for messages.
std::string_view excerpt(std::string_view text, size_t most_bytes = 80);

// U+FFFD for a malformed character.
char32_t code_at(std::string_view text, size_t offset);
std::string encode_char(char32_t code);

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
