#include <algorithm>
#include <array>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

// The part that a search's `start` and `end` select.
Value window(const Value& self, const CallArguments& arguments) {
  if (arguments.positional.size() < 2) return self;
  return get_slice(self, arguments.value_or_none(1, "start"), arguments.value_or_none(2, "end"), Value::none());
}

template <Ends kEnd>
bool has_affix(std::string_view text, std::string_view affix) {
  RenderBudget::spend_on_copy(affix.size());
  return kEnd == Ends::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Ends kEnd>
Value test_affix(const Value& self, const CallArguments& arguments) {
  const Value text = window(self, arguments);
  const Value& affixes = arguments.required(0, "affix");
  const auto matches = [&](const Value& affix) { return has_affix<kEnd>(text.bytes(), affix.bytes()); };
  return Value::boolean(affixes.is(Kind::kTuple) ? std::ranges::any_of(affixes, matches) : matches(affixes));
}

template <Ends kEnd>
Value remove_affix(const Value& self, const CallArguments& arguments) {
  const std::string_view affix = arguments.required(0, "affix").bytes();
  if (!has_affix<kEnd>(self.bytes(), affix)) return self;
  const size_t size = self.text().size();
  return kEnd == Ends::kLeft ? self.substring(affix.size(), size) : self.substring(0, size - affix.size());
}

template <Ends kFrom>
size_t search(std::string_view text, std::string_view part) {
  return kFrom == Ends::kLeft ? find_bytes(text, part) : find_last_bytes(text, part);
}

template <Ends kFrom>
Value find(const Value& self, const CallArguments& arguments) {
  const Value text = window(self, arguments);
  const size_t offset = search<kFrom>(text.bytes(), arguments.required(0, "sub").bytes());
  if (offset == kNotFound) return Value::integer(-1);
  const size_t skipped =
      length(get_slice(self, Value::none(), Value::integer(arguments.integer_or(1, "start", 0)), Value::none()));
  return Value::count(skipped + count_characters(text.bytes().substr(0, offset)));
}

template <Ends kFrom>
Value index(const Value& self, const CallArguments& arguments) {
  Value position = find<kFrom>(self, arguments);
  if (position.as_integer() < 0) fail("'index' did not find its substring");
  return position;
}

template <Ends kFrom>
Value partition(const Value& self, const CallArguments& arguments) {
  const std::string_view separator = arguments.required(0, "sep").bytes();
  const size_t size = self.text().size();
  size_t begin = search<kFrom>(self.bytes(), separator);
  size_t end = begin + separator.size();
  if (begin == kNotFound) begin = end = kFrom == Ends::kLeft ? size : 0;
  return Value::container(Kind::kTuple,
                          {self.substring(0, begin), self.substring(begin, end), self.substring(end, size)});
}

Value count(const Value& self, const CallArguments& arguments) {
  const Value text = window(self, arguments);
  const std::string_view part = arguments.required(0, "sub").bytes();
  if (part.empty()) return Value::count(length(text) + 1);
  size_t found = 0;
  for (size_t at = 0; (at = find_bytes(text.bytes(), part, at)) != kNotFound; at += part.size()) ++found;
  return Value::count(found);
}

template <Ends kEnds>
Value strip_ends(const Value& self, const CallArguments& arguments) {
  return strip(self, arguments.value_or_none(0, "chars"), kEnds);
}

template <Value (*kSplit)(const Value&, const Value&, int64_t)>
Value split_by(const Value& self, const CallArguments& arguments) {
  return kSplit(self, arguments.value_or_none(0, "sep"), arguments.integer_or(1, "maxsplit", -1));
}

Value lines(const Value& self, const CallArguments& arguments) {
  return split_lines(self, arguments.flag(0, "keepends"));
}

Value replace_parts(const Value& self, const CallArguments& arguments) {
  return replace(self.text(), arguments.required(0, "old").text(), arguments.required(1, "new").text(),
                 arguments.integer_or(2, "count", -1));
}

Value join_strings(const Value& self, const CallArguments& arguments) {
  const Value parts = iterate(arguments.required(0, "iterable"));
  for (const Value& part : parts) {
    if (!part.is(Kind::kString)) part.fail_as_not("a string to join");
  }
  return join(self.text(), parts);
}

Value format(const Value& self, const CallArguments& arguments) { return format_with_braces(self.text(), arguments); }

template <Casing kCasing>
Value recase(const Value& self, const CallArguments& /*arguments*/) {
  return change_case(self.text(), kCasing);
}

template <char kAlignment>
Value pad(const Value& self, const CallArguments& arguments) {
  const Value* fill = arguments.find(1, "fillchar");
  return justify(self, arguments.required(0, "width").as_integer(), kAlignment,
                 fill != nullptr ? fill->text() : Text(" ", false));
}

Value fill_with_zeros(const Value& self, const CallArguments& arguments) {
  const size_t sign = self.bytes().starts_with('-') || self.bytes().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(arguments.required(0, "width").as_integer(), 0);
  TextBuffer out;
  out.append(self.text().between(0, sign));
  append_padded(out, self.text().from(sign), width - static_cast<int64_t>(sign), '>', {"0", false});
  return Value::string(std::move(out));
}

size_t count_where(std::string_view bytes, bool (*holds)(char32_t)) {
  RenderBudget::spend(bytes.size());
  size_t found = 0;
  for (size_t i = 0; i < bytes.size(); i = next_character(bytes, i)) found += holds(code_at(bytes, i)) ? 1 : 0;
  return found;
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_digit(code); }

template <bool (*kHolds)(char32_t)>
Value consists_of(const Value& self, const CallArguments& /*arguments*/) {
  return Value::boolean(!self.text().empty() && count_where(self.bytes(), kHolds) == length(self));
}

template <bool (*kWanted)(char32_t), bool (*kUnwanted)(char32_t)>
Value has_case(const Value& self, const CallArguments& /*arguments*/) {
  return Value::boolean(count_where(self.bytes(), kWanted) > 0 && count_where(self.bytes(), kUnwanted) == 0);
}

constexpr auto kMethods = std::to_array<NamedBuiltin>({
    {"startswith", test_affix<Ends::kLeft>},
    {"endswith", test_affix<Ends::kRight>},
    {"removeprefix", remove_affix<Ends::kLeft>},
    {"removesuffix", remove_affix<Ends::kRight>},
    {"strip", strip_ends<Ends::kBoth>},
    {"lstrip", strip_ends<Ends::kLeft>},
    {"rstrip", strip_ends<Ends::kRight>},
    {"split", split_by<split>},
    {"rsplit", split_by<split_from_right>},
    {"splitlines", lines},
    {"partition", partition<Ends::kLeft>},
    {"rpartition", partition<Ends::kRight>},
    {"find", find<Ends::kLeft>},
    {"rfind", find<Ends::kRight>},
    {"index", index<Ends::kLeft>},
    {"rindex", index<Ends::kRight>},
    {"count", count},
    {"replace", replace_parts},
    {"join", join_strings},
    {"format", format},
    {"lower", recase<Casing::kLower>},
    {"upper", recase<Casing::kUpper>},
    {"capitalize", recase<Casing::kSentence>},
    {"title", recase<Casing::kTitle>},
    {"ljust", pad<'<'>},
    {"rjust", pad<'>'>},
    {"center", pad<'^'>},
    {"zfill", fill_with_zeros},
    {"isspace", consists_of<is_space>},
    {"isdigit", consists_of<is_digit>},
    {"isalpha", consists_of<is_letter>},
    {"isalnum", consists_of<is_alphanumeric>},
    {"islower", has_case<is_lower, is_upper>},
    {"isupper", has_case<is_upper, is_lower>},
});

}  // namespace

Builtin find_string_method(std::string_view name) { return find_builtin(kMethods, name); }

}  // namespace plimsoll::jinja
