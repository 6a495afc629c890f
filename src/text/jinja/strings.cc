#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "text/jinja/access.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

Value split_at_space(const Value& string, int64_t most) {
  const std::string_view bytes = string.bytes();
  RenderBudget::spend(bytes.size());
  Value parts = Value::container(Kind::kList);
  for (size_t begin = skip_space(bytes, 0); begin < bytes.size(); --most) {
    size_t end = most == 0 ? bytes.size() : begin;
    while (end < bytes.size() && !is_space(code_at(bytes, end))) end = next_character(bytes, end);
    parts.items().push_back(string.substring(begin, end));
    begin = skip_space(bytes, end);
  }
  return parts;
}

Value reversed(const Value& sequence) { return get_slice(sequence, Value::none(), Value::none(), Value::integer(-1)); }

bool breaks_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool wants_capital(Casing casing, bool is_first, char32_t previous) {
  switch (casing) {
    case Casing::kSentence:
      return is_first;
    case Casing::kTitle:
      return !is_upper(previous) && !is_lower(previous);
    case Casing::kWords:
      return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != kNotFound;
    default:
      return casing == Casing::kUpper;
  }
}

std::string_view html_entity(char byte) {
  switch (byte) {
    case '&':
      return "&amp;";
    case '<':
      return "&lt;";
    case '>':
      return "&gt;";
    case '"':
      return "&#34;";
    case '\'':
      return "&#39;";
    default:
      return {};
  }
}

}  // namespace

size_t find_bytes(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  if (part.size() > text.size() - from) return kNotFound;
  // Unlike string_view::find, memmem takes linear time whatever the text.
  const auto* found =
      static_cast<const char*>(memmem(text.data() + from, text.size() - from, part.data(), part.size()));
  const size_t offset = found == nullptr ? text.size() : static_cast<size_t>(found - text.data());
  RenderBudget::spend_on_scan(offset - from + part.size());
  return found == nullptr ? kNotFound : offset;
}

size_t find_last_bytes(std::string_view text, std::string_view part) {
  for (size_t end = text.size() + 1; end-- > part.size();) {
    RenderBudget::spend_on_copy(part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return kNotFound;
}

Value strip(const Value& string, const Value& characters, Ends ends) {
  const std::string_view bytes = string.bytes();
  const auto strips = [&](size_t offset) {
    const std::string_view character = bytes.substr(offset, next_character(bytes, offset) - offset);
    RenderBudget::spend_on_scan(character.size());
    if (characters.is(Kind::kNone)) return is_space(code_at(character, 0));
    return find_bytes(characters.bytes(), character) != kNotFound;
  };
  size_t begin = 0;
  size_t end = bytes.size();
  while (ends != Ends::kRight && begin < end && strips(begin)) begin = next_character(bytes, begin);
  while (ends != Ends::kLeft && begin < end && strips(previous_character(bytes, end)))
    end = previous_character(bytes, end);
  return string.substring(begin, end);
}

Value split(const Value& string, const Value& separator, int64_t most) {
  most = std::max<int64_t>(most, -1);
  if (separator.is(Kind::kNone)) return split_at_space(string, most);
  if (separator.text().empty()) fail("cannot split at an empty separator");
  Value parts = Value::container(Kind::kList);
  size_t begin = 0;
  for (; most != 0; --most) {
    const size_t end = find_bytes(string.bytes(), separator.bytes(), begin);
    if (end == kNotFound) break;
    parts.items().push_back(string.substring(begin, end));
    begin = end + separator.text().size();
  }
  parts.items().push_back(string.substring(begin, string.text().size()));
  return parts;
}

Value split_from_right(const Value& string, const Value& separator, int64_t most) {
  Value parts = reversed(split(reversed(string), separator.is(Kind::kString) ? reversed(separator) : separator, most));
  for (Value& part : parts.items()) part = reversed(part);
  return parts;
}

Value split_lines(const Value& string, bool keep_ends) {
  const std::string_view bytes = string.bytes();
  RenderBudget::spend(bytes.size());
  Value lines = Value::container(Kind::kList);
  for (size_t begin = 0, next = 0; begin < bytes.size(); begin = next) {
    size_t end = begin;
    while (end < bytes.size() && !breaks_line(code_at(bytes, end))) end = next_character(bytes, end);
    next = end == bytes.size() ? end : next_character(bytes, bytes.substr(end).starts_with("\r\n") ? end + 1 : end);
    lines.items().push_back(string.substring(begin, keep_ends ? next : end));
  }
  return lines;
}

Value replace(const Text& text, const Text& old_part, const Text& new_part, int64_t most) {
  TextBuffer out;
  size_t copied = 0;
  for (size_t from = 0; most != 0 && from <= text.size(); most -= most > 0 ? 1 : 0) {
    const size_t found = find_bytes(text.bytes(), old_part.bytes(), from);
    if (found == kNotFound) break;
    out.append(text.between(copied, found));
    out.append(new_part);
    copied = found + old_part.size();
    from = old_part.empty() ? next_character(text.bytes(), found) : copied;
  }
  out.append(text.from(copied));
  return Value::string(std::move(out));
}

Value join(const Text& separator, const Value& array) {
  RenderBudget::spend(array.items().size());
  TextBuffer out;
  for (const Value& item : array) {
    if (&item != array.begin()) out.append(separator);
    print(out, item);
  }
  return Value::string(std::move(out));
}

Value change_case(const Text& text, Casing casing) {
  RenderBudget::spend(text.size());
  TextBuffer out;
  char32_t previous = ' ';
  for (size_t i = 0; i < text.size(); i = next_character(text.bytes(), i)) {
    const Text character = text.between(i, next_character(text.bytes(), i));
    const char32_t code = code_at(text.bytes(), i);
    const bool capital = wants_capital(casing, i == 0, std::exchange(previous, code));
    const char32_t changed = capital ? to_upper(code) : to_lower(code);
    if (capital && code == U'ß') {
      out.append_in_place_of(character, "SS");
    } else if (changed != code) {
      out.append_in_place_of(character, encode_character(changed));
    } else {
      out.append(character);
    }
  }
  return Value::string(std::move(out));
}

void append_padded(TextBuffer& out, const Text& text, int64_t width, char alignment, const Text& fill) {
  RenderBudget::spend_on_scan(text.size());
  const auto size = static_cast<int64_t>(count_characters(text.bytes()));
  const int64_t spare = std::max(width, size) - size;
  int64_t before = alignment == '>' ? spare : 0;
  if (alignment == '^') before = spare / 2;
  out.append_repeated(fill, before);
  out.append(text);
  out.append_repeated(fill, spare - before);
}

Value justify(const Value& string, int64_t width, char alignment, const Text& fill) {
  TextBuffer out;
  // `center` puts the odd one of its padding on the left when the width is odd.
  if (const auto size = static_cast<int64_t>(length(string)); alignment == '^' && width > size && width % 2 != 0) {
    out.append_repeated(fill, (width - size) % 2);
    width -= (width - size) % 2;
  }
  append_padded(out, string.text(), width, alignment, fill);
  return Value::string(std::move(out));
}

Value escape_html(const Value& string) {
  if (string.is_markup()) return string;
  const Text text = string.text();
  TextBuffer out;
  for (size_t i = 0; i < text.size(); ++i) {
    const Text byte = text.between(i, i + 1);
    const std::string_view entity = html_entity(text.bytes()[i]);
    out.append_in_place_of(byte, entity.empty() ? byte.bytes() : entity);
  }
  return Value::string(std::move(out)).as_markup();
}

}  // namespace plimsoll::jinja
