#include "plimsoll/bytes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/errors.h"

namespace plimsoll {
namespace {

__extension__ using Wide = unsigned __int128;

constexpr std::string_view kSpaces = " \t\r\n";
constexpr size_t kMostDigits = 20;
constexpr size_t kMostDecimals = 9;

// Kept exact, so that "6.5GB" is not a byte short.
struct Fraction {
  Wide numerator = 0;
  Wide denominator = 1;
};

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

// `text` holds only digits and points. A number too long to hold comes out as more than 64 bits.
std::optional<Fraction> parse_decimal(std::string_view text) {
  if (text.empty() || text == "." || std::ranges::count(text, '.') > 1) return std::nullopt;
  const size_t point = std::min(text.find('.'), text.size());
  if (point > kMostDigits) return Fraction{Wide{1} << 64};
  Fraction value;
  for (const char digit : text.substr(0, point)) value.numerator = value.numerator * 10 + (digit - '0');
  for (const char digit : text.substr(std::min(point + 1, text.size()), kMostDecimals)) {
    value.numerator = value.numerator * 10 + (digit - '0');
    value.denominator *= 10;
  }
  return value;
}

std::optional<uint64_t> parse_unit(std::string_view text) {
  std::string unit(text);
  for (char& c : unit) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (unit.ends_with("bytes")) unit.pop_back();
  if (unit.empty() || unit == "b" || unit == "byte") return 1;

  struct Prefix {
    std::string_view decimal_name, binary_name;
  };
  constexpr std::array<Prefix, 5> kPrefixes{{{"kilobyte", "kibibyte"},
                                             {"megabyte", "mebibyte"},
                                             {"gigabyte", "gibibyte"},
                                             {"terabyte", "tebibyte"},
                                             {"petabyte", "pebibyte"}}};
  const std::string_view rest = std::string_view(unit).substr(1);
  uint64_t decimal = 1, binary = 1;
  for (const Prefix& prefix : kPrefixes) {
    decimal *= 1000;
    binary *= 1024;
    if (unit[0] != prefix.decimal_name[0]) continue;
    if (rest == "b" || unit == prefix.decimal_name) return decimal;
    if (rest.empty() || rest == "i" || rest == "ib" || unit == prefix.binary_name) return binary;
  }
  return std::nullopt;
}

Bytes scaled(Fraction value, uint64_t unit) {
  Wide product = 0;
  if (__builtin_mul_overflow(value.numerator, Wide{unit}, &product)) return Bytes::max();
  return Bytes(static_cast<uint64_t>(std::min<Wide>(product / value.denominator, Bytes::max().count())));
}

}  // namespace

std::string to_string(Bytes bytes) {
  if (bytes.overflowed()) return "more than 16 EiB";
  if (bytes < KiB(1)) return fmt::format("{} B", bytes.count());
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes.count()) / 1024;
  size_t unit = 0;
  for (; amount >= 1023.95; ++unit) amount /= 1024;  // what would round to 1024.0 takes the next unit
  return fmt::format("{:.{}f} {}", amount, unit < 2 ? 1 : 2, kUnits[unit]);
}

Result<Bytes> parse_size(std::string_view text, Bytes whole) {
  text = trimmed(text);
  if (text.find(',') != std::string_view::npos) {
    return bad_usage("the comma in the size \"{}\" is ambiguous; write 6.5GB or 6500MB, without a comma", text);
  }
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string_view suffix = trimmed(text.substr(number.size()));
  const std::optional<Fraction> value = parse_decimal(number);
  if (value && suffix == "%") {
    const Fraction share{value->numerator, value->denominator * 100};
    if (share.numerator > share.denominator) return bad_usage("the size \"{}\" is more than 100%", text);
    return scaled(share, whole.count());
  }
  const std::optional<uint64_t> unit = parse_unit(suffix);
  if (!value || !unit) return bad_usage("\"{}\" is not a size; write it like 6GiB, 6.5GB, 512M or 80%", text);
  if (*unit == 1 && value->numerator % value->denominator != 0) {
    return bad_usage("the size \"{}\" is not a whole number of bytes; add a unit, as in {}GiB", text, number);
  }
  const Bytes size = scaled(*value, *unit);
  if (size.overflowed()) return bad_usage("the size \"{}\" is too large", text);
  return size;
}

}  // namespace plimsoll
