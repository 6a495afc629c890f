#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace plimsoll::tokenizing {

// How SentencePiece writes a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

struct Character {
  char32_t code = 0;
  size_t size = 0;  // in bytes; zero if there is no whole, valid character
};

Character first_character(std::string_view text);
// The length of the longest prefix that is valid UTF-8.
size_t valid_utf8_size(std::string_view text);
inline bool is_utf8(std::string_view text) { return valid_utf8_size(text) == text.size(); }

// These take valid UTF-8.
size_t leading_space_size(std::string_view text);
size_t trailing_space_size(std::string_view text);
std::string to_nfc(std::string_view text);

// `text` with each space written as kSpaceMark, and one more in front if `prefix`.
std::string mark_spaces(std::string_view text, bool prefix);
void append_unmarked(std::string_view text, std::string& out);

}  // namespace plimsoll::tokenizing
