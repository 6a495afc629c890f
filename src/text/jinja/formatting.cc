#include "text/jinja/formatting.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "text/jinja/access.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

constexpr int64_t kMostPlaces = 100;

struct Field {
  Text fill{" ", false};
  char alignment = 0;
  char sign = 0;  // what a positive number starts with
  bool zeros = false;
  int64_t width = 0;
  int64_t precision = -1;
  char type = 0;
};

bool is_one_of(char byte, std::string_view bytes) { return bytes.find(byte) != kNotFound; }

// Each of these takes something off the front of `rest`, if it is there.
char take_one_of(std::string_view& rest, std::string_view bytes) {
  if (rest.empty() || !is_one_of(rest[0], bytes)) return 0;
  return std::exchange(rest, rest.substr(1))[0];
}

uint32_t take_count(std::string_view& rest) {
  uint32_t count = 0;
  const char* end = std::from_chars(rest.begin(), rest.end(), count).ptr;
  rest.remove_prefix(static_cast<size_t>(end - rest.begin()));
  return count;
}

void take_sizes_and_type(std::string_view& rest, Field& field) {
  field.width = take_count(rest);
  if (take_one_of(rest, ".") != 0) field.precision = take_count(rest);
  field.type = take_one_of(rest, "srdixXobfeg");
}

std::string spell_real(double number, std::chars_format format, int64_t places) {
  if (places > kMostPlaces) fail("a number cannot have more than {} decimals", kMostPlaces);
  RenderBudget::spend(64);
  std::array<char, 320 + kMostPlaces> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, format, static_cast<int>(places)).ptr};
}

std::string spell_number(const Value& number, const Field& field) {
  if (is_one_of(field.type, "feg") || (field.type == 0 && field.precision >= 0)) {
    auto format = field.type == 'f' ? std::chars_format::fixed : std::chars_format::general;
    if (field.type == 'e') format = std::chars_format::scientific;
    return spell_real(number.as_real(), format, field.precision < 0 ? 6 : field.precision);
  }
  if (field.type == 0) return std::string(stringify(number).bytes());
  int base = is_one_of(field.type, "xX") ? 16 : 10;
  if (is_one_of(field.type, "ob")) base = field.type == 'o' ? 8 : 2;
  const int64_t whole = number.is_integral() ? number.as_integer() : truncate(number.as_real());
  std::array<char, 72> digits{};
  const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), whole, base).ptr);
  return field.type == 'X' ? std::string(change_case({text, false}, Casing::kUpper).bytes()) : text;
}

void print_number(TextBuffer& out, const Value& number, const Field& field) {
  std::string text = spell_number(number, field);
  const bool has_sign = text[0] == '-' || field.sign != 0;
  if (has_sign && text[0] != '-') text.insert(text.begin(), field.sign);
  if (!field.zeros || field.alignment == '<') {
    return append_padded(out, {text, false}, field.width, field.alignment != 0 ? field.alignment : '>', field.fill);
  }
  const Text whole(text, false);
  out.append(whole.between(0, has_sign ? 1 : 0));
  append_padded(out, whole.from(has_sign ? 1 : 0), field.width - (has_sign ? 1 : 0), '>', {"0", false});
}

Value repr(const Value& value) {
  TextBuffer out;
  print_repr(out, value);
  return Value::string(std::move(out));
}

void print_field(TextBuffer& out, const Value& value, const Field& field) {
  RenderBudget::spend(4);
  if (field.type == 0 ? value.is_number() : !is_one_of(field.type, "sr")) return print_number(out, value, field);
  Value string = field.type == 'r' ? repr(value) : stringify(value);
  if (field.precision >= 0) string = get_slice(string, Value::none(), Value::integer(field.precision), Value::none());
  append_padded(out, string.text(), field.width, field.alignment != 0 ? field.alignment : '<', field.fill);
}

Field take_percent_field(std::string_view& rest) {
  Field field{.alignment = '>'};
  while (const char flag = take_one_of(rest, "-0+ ")) {
    RenderBudget::spend(1);
    if (flag == '-') field.alignment = '<';
    if (flag == '0') field.zeros = true;
    if (flag == '+' || flag == ' ') field.sign = flag;
  }
  take_sizes_and_type(rest, field);
  if (field.type == 0) fail("a format has a '%' with no known conversion");
  return field;
}

Value take_named_operand(std::string_view& rest, const Value& operands) {
  const size_t close = find_bytes(rest, ")");
  const Value* entry =
      close != kNotFound && operands.is(Kind::kDict) ? find_entry(operands, rest.substr(0, close)) : nullptr;
  if (entry == nullptr) fail("a format names a value that it was not given");
  rest.remove_prefix(close + 1);
  return *entry;
}

Field parse_brace_field(const Text& specification) {
  Field field;
  std::string_view rest = specification.bytes();
  if (const size_t second = next_character(rest, 0); second < rest.size() && is_one_of(rest[second], "<>^")) {
    field.fill = specification.between(0, second);
    rest.remove_prefix(second);
  }
  field.alignment = take_one_of(rest, "<>^");
  field.sign = take_one_of(rest, "+ ");
  field.zeros = take_one_of(rest, "0") != 0;
  take_sizes_and_type(rest, field);
  if (!rest.empty()) fail("the format '{}' is not supported", excerpt(specification.bytes()));
  return field;
}

// `inside` is what stands between the braces: name!conversion:specification.
void print_braces(TextBuffer& out, const Text& inside, const CallArguments& arguments, size_t& next_position) {
  const size_t colon = std::min(inside.bytes().find(':'), inside.size());
  std::string_view name = inside.bytes().substr(0, colon);
  const char conversion = name.ends_with("!r") || name.ends_with("!s") ? name.back() : '\0';
  if (conversion != 0) name.remove_suffix(2);
  std::string_view after_digits = name;
  const size_t position = name.empty() ? next_position++ : take_count(after_digits);
  Value value = arguments.required(after_digits.empty() ? position : kNotFound, name.empty() ? "{}" : name);
  if (conversion != 0) value = conversion == 'r' ? repr(value) : stringify(value);
  print_field(out, value, parse_brace_field(inside.from(colon + 1)));
}

}  // namespace

Value format_with_percents(const Text& pattern, const Value& operands) {
  const Value values = operands.is(Kind::kTuple) ? operands : Value::container(Kind::kTuple, {operands});
  const Value* next = values.begin();
  TextBuffer out;
  size_t copied = 0;
  for (size_t percent = 0; (percent = find_bytes(pattern.bytes(), "%", copied)) != kNotFound;) {
    out.append(pattern.between(copied, percent));
    std::string_view rest = pattern.bytes().substr(percent + 1);
    if (take_one_of(rest, "%") != 0) {
      out.append(pattern.between(percent, percent + 1));
    } else if (take_one_of(rest, "(") != 0) {
      const Value operand = take_named_operand(rest, operands);
      print_field(out, operand, take_percent_field(rest));
    } else {
      if (next == values.end()) fail("a format was given too few values");
      print_field(out, *next++, take_percent_field(rest));
    }
    copied = pattern.size() - rest.size();
    RenderBudget::spend_on_scan(copied - percent);
  }
  if (next != values.end() && !operands.is(Kind::kDict)) fail("a format was given too many values");
  out.append(pattern.from(copied));
  return Value::string(std::move(out));
}

Value format_with_braces(const Text& pattern, const CallArguments& arguments) {
  const std::string_view bytes = pattern.bytes();
  RenderBudget::spend_on_scan(bytes.size());
  TextBuffer out;
  size_t copied = 0;
  size_t next_position = 0;
  for (size_t brace = 0; (brace = bytes.find_first_of("{}", copied)) != kNotFound;) {
    if (brace + 1 < bytes.size() && bytes[brace + 1] == bytes[brace]) {
      out.append(pattern.between(copied, brace + 1));
      copied = brace + 2;
      continue;
    }
    const size_t close = bytes.find('}', brace);
    if (close == kNotFound || close == brace) fail("a format has an unmatched brace");
    out.append(pattern.between(copied, brace));
    print_braces(out, pattern.between(brace + 1, close), arguments, next_position);
    copied = close + 1;
  }
  out.append(pattern.from(copied));
  return Value::string(std::move(out));
}

double round_to_places(double number, int64_t places) {
  if (places < 0) {
    const double unit = std::pow(10.0, -static_cast<double>(places));
    return std::nearbyint(number / unit) * unit;
  }
  const std::string digits = spell_real(number, std::chars_format::fixed, places);
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

}  // namespace plimsoll::jinja
