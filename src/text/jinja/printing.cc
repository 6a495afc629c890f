#include "text/jinja/printing.h"

#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "text/jinja/access.h"
#include "text/jinja/sorting.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

std::string spell_number(const Value& number) {
  RenderBudget::spend(4);
  if (number.is_huge_integer()) return std::to_string(number.huge_integer());
  if (number.is_integral()) return std::to_string(number.as_integer());
  const double real = number.as_real();
  if (std::isnan(real)) return "nan";
  const bool fixed = real == 0 || (std::abs(real) >= 1e-4 && std::abs(real) < 1e16);
  std::array<char, 32> digits{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), real, format).ptr);
  if (fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

std::string hex_escape(char letter, char32_t code, int digits) {
  std::string escape{'\\', letter};
  while (digits-- > 0) escape += "0123456789abcdef"[(code >> (4 * digits)) & 15];
  return escape;
}

// Each of these gives a character's escape, or nothing if it stands for itself.
std::string common_escape(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  return code == '\t' ? "\\t" : "";
}

std::string repr_escape(char32_t code) {
  if (is_printable(code)) return "";
  if (code <= 0xFF) return hex_escape('x', code, 2);
  return code <= 0xFFFF ? hex_escape('u', code, 4) : hex_escape('U', code, 8);
}

std::string json_escape(char32_t code) {
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  return code < ' ' ? hex_escape('u', code, 4) : "";
}

std::string ascii_json_escape(char32_t code) {
  if (code <= '~') return json_escape(code);
  if (code <= 0xFFFF) return hex_escape('u', code, 4);
  return hex_escape('u', 0xD800 + ((code - 0x10000) >> 10), 4) + hex_escape('u', 0xDC00 + (code & 0x3FF), 4);
}

// Goes by the first byte of each character, so that stray continuation bytes cannot hide a quote.
void print_quoted(TextBuffer& out, const Text& text, char quote, std::string (*other_escape)(char32_t)) {
  const std::string_view bytes = text.bytes();
  RenderBudget::spend_on_scan(bytes.size());
  out.append_untrusted({&quote, 1});
  size_t copied = 0;
  for (size_t i = 0, end = 0; i < bytes.size(); i = end) {
    const auto byte = static_cast<unsigned char>(bytes[i]);
    end = byte < 0x80 ? i + 1 : next_character(bytes, i);
    if (byte >= ' ' && byte <= '~' && byte != '\\' && bytes[i] != quote) continue;
    RenderBudget::spend(1);
    const char32_t code = byte < 0x80 ? byte : code_at(bytes, i);
    std::string escape = common_escape(code, quote);
    if (escape.empty()) escape = other_escape(code);
    if (escape.empty()) continue;
    out.append(text.between(copied, i));
    out.append_in_place_of(text.between(i, end), escape);
    copied = end;
  }
  out.append(text.from(copied));
  out.append_untrusted({&quote, 1});
}

void print_items_repr(TextBuffer& out, const Value& container, std::string_view open, std::string_view close) {
  const RenderBudget::Level level;
  out.append_untrusted(open);
  for (size_t i = 0; i < container.items().size(); ++i) {
    if (i > 0) out.append_untrusted(!container.is_array() && i % 2 != 0 ? ": " : ", ");
    print_repr(out, container.items()[i]);
  }
  out.append_untrusted(close);
}

[[gnu::noinline]] void print_scalar_repr(TextBuffer& out, const Value& value) {
  if (value.is(Kind::kString)) {
    const std::string_view bytes = value.bytes();
    const bool doubled = bytes.find('\'') != std::string_view::npos && bytes.find('"') == std::string_view::npos;
    print_quoted(out, value.text(), doubled ? '"' : '\'', repr_escape);
  } else if (value.is(Kind::kBool)) {
    out.append_untrusted(value.as_integer() != 0 ? "True" : "False");
  } else if (value.is_number()) {
    out.append_untrusted(spell_number(value));
  } else if (value.is_absent()) {
    out.append_untrusted(value.is(Kind::kNone) ? "None" : "Undefined");
  } else {
    out.append_untrusted("<" + std::string(value.type_name()) + ">");  // Python would print an address
  }
}

[[gnu::noinline]] void print_json_scalar(TextBuffer& out, const Value& value, const JsonStyle& style) {
  if (value.is(Kind::kString)) {
    print_quoted(out, value.text(), '"', style.ensure_ascii ? ascii_json_escape : json_escape);
  } else if (value.is(Kind::kNone)) {
    out.append_untrusted("null");
  } else if (value.is(Kind::kBool)) {
    out.append_untrusted(value.as_integer() != 0 ? "true" : "false");
  } else if (!value.is_number()) {
    value.fail_as_not("something that JSON can hold");
  } else if (std::isinf(value.as_real())) {
    out.append_untrusted(value.as_real() > 0 ? "Infinity" : "-Infinity");
  } else {
    out.append_untrusted(std::isnan(value.as_real()) ? "NaN" : spell_number(value));
  }
}

void print_json_key(TextBuffer& out, const Value& key, const JsonStyle& style) {
  const std::string_view quote = key.is(Kind::kString) ? "" : "\"";
  out.append_untrusted(quote);
  print_json_scalar(out, key, style);
  out.append_untrusted(quote);
  out.append(style.colon);
}

void start_json_line(TextBuffer& out, const JsonStyle& style, int64_t depth) {
  if (!style.indent) return;
  out.append_untrusted("\n");
  out.append_repeated(*style.indent, depth);
}

}  // namespace

void print(TextBuffer& out, const Value& value) {
  if (value.is(Kind::kString)) {
    out.append(value.text());
  } else if (!value.is(Kind::kUndefined)) {
    print_repr(out, value);
  }
}

void print_repr(TextBuffer& out, const Value& value) {
  switch (value.kind()) {
    case Kind::kList:
      return print_items_repr(out, value, "[", "]");
    case Kind::kTuple:
      return print_items_repr(out, value, "(", value.items().size() == 1 ? ",)" : ")");
    case Kind::kDict:
      return print_items_repr(out, value, "{", "}");
    case Kind::kNamespace:
      return print_items_repr(out, value, "<Namespace {", "}>");
    default:
      return print_scalar_repr(out, value);
  }
}

Value stringify(const Value& value) {
  if (value.is(Kind::kString)) return value;
  TextBuffer out;
  print(out, value);
  return Value::string(std::move(out));
}

void print_json(TextBuffer& out, const Value& value, const JsonStyle& style, int64_t depth) {
  const bool is_dict = value.is(Kind::kDict);
  if (!is_dict && !value.is_array()) return print_json_scalar(out, value, style);
  const RenderBudget::Level level;
  Value members = is_dict ? entries(value) : value;
  if (is_dict && style.sort_keys) members = sorted(members, iterate(value), false);
  out.append_untrusted(is_dict ? "{" : "[");
  for (const Value& member : members) {
    if (&member != members.begin()) out.append(style.comma);
    start_json_line(out, style, depth + 1);
    if (is_dict) print_json_key(out, member.items()[0], style);
    print_json(out, is_dict ? member.items()[1] : member, style, depth + 1);
  }
  if (!members.items().empty()) start_json_line(out, style, depth);
  out.append_untrusted(is_dict ? "}" : "]");
}

}  // namespace plimsoll::jinja
