#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace plimsoll {

struct Character {
  char32_t code = 0;
  size_t size = 0;  // in bytes; zero if there is no whole, valid character
};

Character first_character(std::string_view text);
std::string encode_character(char32_t code);

// The length of the longest prefix that is valid UTF-8.
size_t valid_utf8_size(std::string_view text);
inline bool is_utf8(std::string_view text) { return valid_utf8_size(text) == text.size(); }

// Moves all of `bytes` to the end of `text`, but for a last character that later bytes may complete. As Unicode
// recommends, a broken start of a character becomes one U+FFFD.
void move_whole_characters(std::string& bytes, std::string& text);

// The start of `text`, of at most `most_bytes`, that does not end within a character.
std::string_view whole_characters(std::string_view text, size_t most_bytes);

// For the rest, a character is a byte and the continuation bytes after it, so malformed text passes through unchanged.
size_t next_character(std::string_view text, size_t offset);
size_t previous_character(std::string_view text, size_t offset);
size_t count_characters(std::string_view text);
// The characters that start in a piece of a text, which may be cut inside one.
size_t count_first_bytes(std::string_view piece);
// The end of the text if it has fewer characters.
size_t offset_of_character(std::string_view text, size_t index);
// U+FFFD for a malformed character.
char32_t code_at(std::string_view text, size_t offset);

}  // namespace plimsoll
