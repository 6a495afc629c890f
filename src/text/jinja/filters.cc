// Filters of single values; those of sequences are in sequence_filters.cc.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

Value or_default(const Value& subject, const CallArguments& arguments) {
  if (!subject.is(Kind::kUndefined) && (!arguments.flag(1, "boolean") || truthy(subject))) return subject;
  const Value* fallback = arguments.find(0, "default_value");
  return fallback != nullptr ? *fallback : Value::borrowed("", false);
}

Value string(const Value& subject, const CallArguments& /*arguments*/) { return stringify(subject); }
Value safe(const Value& subject, const CallArguments& /*arguments*/) { return stringify(subject).as_markup(); }
Value escape(const Value& subject, const CallArguments& /*arguments*/) { return escape_html(stringify(subject)); }

Value trim(const Value& subject, const CallArguments& arguments) {
  return strip(stringify(subject), arguments.value_or_none(0, "chars"), Ends::kBoth);
}

template <Casing kCasing>
Value recase(const Value& subject, const CallArguments& /*arguments*/) {
  return change_case(stringify(subject).text(), kCasing);
}

Value center(const Value& subject, const CallArguments& arguments) {
  return justify(stringify(subject), arguments.integer_or(0, "width", 80), '^', {" ", false});
}

Value replace_parts(const Value& subject, const CallArguments& arguments) {
  return replace(stringify(subject).text(), stringify(arguments.required(0, "old")).text(),
                 stringify(arguments.required(1, "new")).text(), arguments.integer_or(2, "count", -1));
}

Value format(const Value& subject, const CallArguments& arguments) {
  const Value operands = Value::container(Kind::kTuple);
  operands.items() = arguments.positional;
  return format_with_percents(stringify(subject).text(), arguments.named.value_or(operands));
}

// A string as it is, or so many spaces.
Value indentation(const Value& width) {
  return width.is(Kind::kString) ? width : calculate(Operator::kMultiply, Value::borrowed(" ", false), width);
}

Value indent(const Value& subject, const CallArguments& arguments) {
  const Value* width = arguments.find(0, "width");
  const Value margin = indentation(width != nullptr ? *width : Value::integer(4));
  const Value lines = split_lines(calculate(Operator::kAdd, subject, Value::borrowed("\n", false)), false);
  TextBuffer out;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.begin();
    if (!is_first) out.append_untrusted("\n");
    if (is_first ? arguments.flag(1, "first") : truthy(line) || arguments.flag(2, "blank")) out.append(margin.text());
    out.append(line.text());
  }
  return Value::string(std::move(out));
}

Value to_json(const Value& subject, const CallArguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.flag(0, "ensure_ascii"), .sort_keys = arguments.flag(3, "sort_keys")};
  const Value width = arguments.value_or_none(1, "indent");
  const Value margin = width.is(Kind::kNone) ? width : indentation(width);
  if (margin.is(Kind::kString)) style.indent = margin.text();
  style.comma = {style.indent ? "," : ", ", false};
  style.colon = {": ", false};
  const Value separators = arguments.value_or_none(2, "separators");
  if (!separators.is(Kind::kNone)) {
    if (!separators.is_array() || length(separators) != 2) separators.fail_as_not("two separators");
    style.comma = separators.items()[0].text();
    style.colon = separators.items()[1].text();
  }
  TextBuffer out;
  print_json(out, subject, style);
  return Value::string(std::move(out));
}

// Reads all of a string, less the white space around it.
template <class Number, class... Base>
std::optional<Number> parse_number(const Value& string, Base... base) {
  const Value stripped = strip(string, Value::none(), Ends::kBoth);
  std::string_view digits = stripped.bytes();
  RenderBudget::spend_on_scan(digits.size());
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (((base == 16) || ...) && digits.starts_with("0x")) digits.remove_prefix(2);
  Number number{};
  const std::from_chars_result result = std::from_chars(digits.begin(), digits.end(), number, base...);
  if (result.ec != std::errc() || result.ptr != digits.end()) return std::nullopt;
  return number;
}

std::optional<double> real_of(const Value& value) {
  if (value.is_number() || value.is(Kind::kUndefined)) return value.as_real();
  return value.is(Kind::kString) ? parse_number<double>(value) : std::nullopt;
}

Value to_float(const Value& subject, const CallArguments& arguments) {
  if (const std::optional<double> number = real_of(subject)) return Value::real(*number);
  const Value* fallback = arguments.find(0, "default");
  return fallback != nullptr ? *fallback : Value::real(0);
}

Value to_integer(const Value& subject, const CallArguments& arguments) {
  if (subject.is_integral()) return Value::integer(subject.as_integer());
  if (subject.is(Kind::kString)) {
    const auto base = static_cast<int>(std::clamp<int64_t>(arguments.integer_or(1, "base", 10), 2, 36));
    if (const std::optional<int64_t> number = parse_number<int64_t>(subject, base)) return Value::integer(*number);
  }
  const std::optional<double> number = real_of(subject);
  if (number && std::isfinite(*number)) return Value::integer(truncate(*number));
  const Value* fallback = arguments.find(0, "default");
  return fallback != nullptr ? *fallback : Value::integer(0);
}

Value absolute(const Value& subject, const CallArguments& /*arguments*/) {
  return calculate(Operator::kMultiply, subject, Value::integer(std::signbit(subject.as_real()) ? -1 : 1));
}

Value round(const Value& subject, const CallArguments& arguments) {
  const int64_t places = arguments.integer_or(0, "precision", 0);
  const Value* given = arguments.find(1, "method");
  const std::string_view method = given != nullptr ? given->bytes() : "common";
  if (method == "common") {
    const double rounded = round_to_places(subject.as_real(), places);
    return subject.is_integral() ? Value::integer(truncate(rounded)) : Value::real(rounded);
  }
  if (method != "ceil" && method != "floor") fail("'round' has the methods common, ceil and floor");
  const double scale = std::pow(10.0, static_cast<double>(places));
  const double scaled = subject.as_real() * scale;
  return Value::real((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale);
}

constexpr auto kFilters = std::to_array<NamedBuiltin>({
    {"default", or_default},
    {"d", or_default},
    {"tojson", to_json},
    {"trim", trim},
    {"string", string},
    {"safe", safe},
    {"escape", escape},
    {"e", escape},
    {"lower", recase<Casing::kLower>},
    {"upper", recase<Casing::kUpper>},
    {"capitalize", recase<Casing::kSentence>},
    {"title", recase<Casing::kWords>},
    {"center", center},
    {"replace", replace_parts},
    {"format", format},
    {"indent", indent},
    {"int", to_integer},
    {"float", to_float},
    {"abs", absolute},
    {"round", round},
});

Builtin find_filter(std::string_view name) {
  const Builtin filter = find_builtin(kFilters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

}  // namespace

bool is_filter(std::string_view name) { return find_filter(name) != nullptr; }

Value apply_filter(std::string_view name, const Value& subject, const CallArguments& arguments) {
  const RenderBudget::Level level;  // `map` applies filters in turn
  RenderBudget::spend(2);
  const Builtin filter = find_filter(name);
  if (filter == nullptr) fail("there is no filter named '{}'", excerpt(name));
  return filter(subject, arguments);
}

}  // namespace plimsoll::jinja
