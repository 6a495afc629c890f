// Python's string algorithms, keeping the marks.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

namespace plimsoll::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

size_t find_bytes(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last_bytes(std::string_view text, std::string_view part);

enum class Ends : uint8_t { kLeft, kRight, kBoth };
// `characters` is none for white space.
Value strip(const Value& string, const Value& characters, Ends ends);

// `separator` is none for runs of white space. A negative `most` sets no limit, here and in `replace`.
Value split(const Value& string, const Value& separator, int64_t most);
Value split_from_right(const Value& string, const Value& separator, int64_t most);
Value split_lines(const Value& string, bool keep_ends);
Value replace(const Text& text, const Text& old_part, const Text& new_part, int64_t most);
// Prints the items with `separator` between them.
Value join(const Text& separator, const Value& array);

// kTitle starts a word after anything but a letter; kWords, as Jinja's filter does, after spaces and brackets.
enum class Casing : uint8_t { kLower, kUpper, kSentence, kTitle, kWords };
Value change_case(const Text& text, Casing casing);

// `alignment` is '<', '>' or '^'.
void append_padded(TextBuffer& out, const Text& text, int64_t width, char alignment, const Text& fill);
// Python's `center`, `ljust` and `rjust`.
Value justify(const Value& string, int64_t width, char alignment, const Text& fill);

Value escape_html(const Value& string);

}  // namespace plimsoll::jinja
