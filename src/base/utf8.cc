#include "base/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace plimsoll {
namespace {

constexpr size_t kMostContinuationBytes = 3;

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// Every valid start of a character can be completed with the lowest continuation byte, or else with the highest.
bool can_start_character(std::string_view bytes) {
  return std::ranges::any_of(std::string_view("\x80\xBF"), [&](char filler) {
    return first_character(std::string(bytes).append(kMostContinuationBytes, filler)).size > bytes.size();
  });
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  if (static_cast<unsigned char>(text[0]) < 0x80) return {static_cast<char32_t>(text[0]), 1};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return size > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(size)} : Character{};
}

std::string encode_character(char32_t code) {
  std::array<utf8proc_uint8_t, kMostContinuationBytes + 1> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

size_t valid_utf8_size(std::string_view text) {
  size_t valid = 0;
  while (const size_t size = first_character(text.substr(valid)).size) valid += size;
  return valid;
}

void move_whole_characters(std::string& bytes, std::string& text) {
  std::string_view rest = bytes;
  while (true) {
    const size_t valid = valid_utf8_size(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    size_t started = 0;
    while (started < rest.size() && can_start_character(rest.substr(0, started + 1))) ++started;
    if (started == rest.size()) break;
    text += "\uFFFD";
    rest.remove_prefix(std::max<size_t>(started, 1));
  }
  bytes.erase(0, bytes.size() - rest.size());
}

std::string_view whole_characters(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return text;
  size_t size = most_bytes;
  while (size > 0 && most_bytes - size < kMostContinuationBytes && is_continuation(text[size])) --size;
  return text.substr(0, size);
}

size_t next_character(std::string_view text, size_t offset) {
  ++offset;
  while (offset < text.size() && is_continuation(text[offset])) ++offset;
  return offset;
}

size_t previous_character(std::string_view text, size_t offset) {
  --offset;
  while (offset > 0 && is_continuation(text[offset])) --offset;
  return offset;
}

size_t count_first_bytes(std::string_view piece) {
  return piece.size() - std::ranges::count_if(piece, is_continuation);
}

size_t count_characters(std::string_view text) { return text.empty() ? 0 : 1 + count_first_bytes(text.substr(1)); }

size_t offset_of_character(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) offset = next_character(text, offset);
  return offset;
}

char32_t code_at(std::string_view text, size_t offset) {
  const Character character = first_character(text.substr(offset));
  return offset + character.size == next_character(text, offset) ? character.code : U'\uFFFD';
}

}  // namespace plimsoll
