#include "base/mended_json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace plimsoll {
namespace {

constexpr size_t kEscapeBytes = 6;
constexpr size_t kDigitsKept = 17;  // all that a double holds

// The code of the \uXXXX at `at`, or zero.
uint32_t escaped_code(const std::string& text, size_t at) {
  if (text.size() - at < kEscapeBytes || text.compare(at, 2, "\\u") != 0) return 0;
  uint32_t code = 0;
  const char* end = text.data() + at + kEscapeBytes;
  return std::from_chars(text.data() + at + 2, end, code, 16).ptr == end ? code : 0;
}

bool is_high_surrogate(uint32_t code) { return code >> 10 == 0xD800 >> 10; }
bool is_low_surrogate(uint32_t code) { return code >> 10 == 0xDC00 >> 10; }

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

size_t end_of_number(const std::string& text, size_t at) {
  return std::min(text.find_first_not_of("0123456789.eE+-", at), text.size());
}

// Each of these returns where its piece of the text ends.
size_t mend_escape(std::string& text, size_t at) {
  const uint32_t code = escaped_code(text, at);
  if (is_high_surrogate(code) && is_low_surrogate(escaped_code(text, at + kEscapeBytes))) return at + 2 * kEscapeBytes;
  if (is_high_surrogate(code) || is_low_surrogate(code)) text.replace(at, kEscapeBytes, "\\ufffd");
  return at + 2;
}

size_t mend_string(std::string& text, size_t at) {
  while (at < text.size() && text[at] != '"') at = text[at] == '\\' ? mend_escape(text, at) : at + 1;
  return at + 1;
}

// `at` is the number's first digit.
size_t mend_number(std::string& text, size_t at) {
  const size_t end = end_of_number(text, at);
  const std::string_view digits(text.data() + at, end - at);
  const auto replace = [&](std::string number) {
    number.resize(digits.size(), ' ');
    text.replace(at, digits.size(), number);
  };
  char* parsed_to = nullptr;
  const double value = std::strtod(digits.data(), &parsed_to);
  if (parsed_to != text.data() + end) return end;
  if (std::isinf(value)) {
    replace("1e308");
  } else if (digits.find_first_of(".eE") == std::string_view::npos) {
    const bool negative = at > 0 && text[at - 1] == '-';
    uint64_t whole = 0;
    const bool fits = std::from_chars(digits.data(), parsed_to, whole).ec == std::errc();
    if (!fits || (negative && whole > uint64_t{1} << 63)) {
      replace(std::string(digits.substr(0, kDigitsKept)) + "e" + std::to_string(digits.size() - kDigitsKept));
    }
  }
  return end;
}

}  // namespace

void mend_json(std::string& text) {
  for (size_t at = 0; at < text.size();) {
    if (text[at] == '"') {
      at = mend_string(text, at + 1);
    } else {
      at = is_digit(text[at]) ? mend_number(text, at) : at + 1;
    }
  }
}

std::string mended_json(std::string_view text) {
  std::string mended(text);
  mend_json(mended);
  return mended;
}

std::string mended_json_with_every_digit(std::string text) {
  std::string mended;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    const bool is_number = text[at] == '-' || is_digit(text[at]);
    end = text[at] == '"' ? mend_string(text, at + 1) : is_number ? end_of_number(text, at) : at + 1;
    const std::string_view piece = std::string_view(text).substr(at, end - at);
    const std::string_view quote = is_number && mended_json(piece) != piece ? "\"" : "";
    mended.append(quote).append(piece).append(quote);
  }
  return mended;
}

}  // namespace plimsoll
