#include "text/chat/mended_json.h"

#include <charconv>

namespace plimsoll {
namespace {

constexpr size_t kEscapeSize = 6;  // \uXXXX
constexpr uint16_t kHighHalf = 0xD800;
constexpr uint16_t kLowHalf = 0xDC00;

bool starts_with_half(std::string_view text, uint16_t half) {
  if (text.size() < kEscapeSize || !text.starts_with("\\u")) return false;
  uint16_t unit = 0;
  std::from_chars(text.data() + 2, text.data() + kEscapeSize, unit, 16);
  return (unit & 0xFC00) == half;
}

template <class Number>
bool is_out_of_range(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return end == text.data() + text.size() && error == std::errc::result_out_of_range;
}

bool needs_quotes(std::string_view number, LongIntegers long_integers) {
  if (is_out_of_range<double>(number)) return true;
  if (long_integers == LongIntegers::kRounded) return false;
  return number.starts_with('-') ? is_out_of_range<int64_t>(number) : is_out_of_range<uint64_t>(number);
}

// Each of these appends the mended start of `text`, and returns how much of it that was.
size_t mend_escape(std::string_view text, std::string& out) {
  const bool is_high = starts_with_half(text, kHighHalf);
  const bool is_pair = is_high && starts_with_half(text.substr(kEscapeSize), kLowHalf);
  if (!is_pair && (is_high || starts_with_half(text, kLowHalf))) {
    out += "\\ufffd";
    return kEscapeSize;
  }
  const std::string_view kept = text.substr(0, is_pair ? 2 * kEscapeSize : 2);
  out += kept;
  return kept.size();
}

size_t mend_number(std::string_view text, LongIntegers long_integers, std::string& out) {
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789+-.eE"));
  const std::string_view quote = needs_quotes(number, long_integers) ? "\"" : "";
  out.append(quote).append(number).append(quote);
  return number.size();
}

}  // namespace

std::string mended_json(std::string_view text, LongIntegers long_integers) {
  std::string out;
  out.reserve(text.size());
  bool in_string = false;
  while (!text.empty()) {
    const char byte = text[0];
    if (in_string && byte == '\\') {
      text.remove_prefix(mend_escape(text, out));
    } else if (!in_string && (byte == '-' || (byte >= '0' && byte <= '9'))) {
      text.remove_prefix(mend_number(text, long_integers, out));
    } else {
      if (byte == '"') in_string = !in_string;
      out += byte;
      text.remove_prefix(1);
    }
  }
  return out;
}

}  // namespace plimsoll
