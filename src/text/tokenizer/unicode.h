#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/utf8.h"

namespace plimsoll::tokenizing {

// How SentencePiece writes a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

// These take valid UTF-8.
size_t leading_space_size(std::string_view text);
size_t trailing_space_size(std::string_view text);
std::string to_nfc(std::string_view text);

// `text` with each space written as kSpaceMark, and one more in front if `prefix`.
std::string mark_spaces(std::string_view text, bool prefix);
void append_unmarked(std::string_view text, std::string& out);

}  // namespace plimsoll::tokenizing
