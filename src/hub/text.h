// Small checks and conversions of the names and hashes that a hub deals in.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace plimsoll {

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

inline bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

inline std::string ascii_lowercase(std::string text) {
  std::ranges::transform(text, text.begin(), [](char c) { return c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c; });
  return text;
}

inline std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace plimsoll
