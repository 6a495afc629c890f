#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/errors.h"

namespace plimsoll::tokenizing {
namespace {

constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

bool is_space(char32_t code) {
  if ((code >= U'\t' && code <= U'\r') || code == 0x85) return true;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(std::string_view text, std::vector<utf8proc_int32_t>& codes) {
  while (!text.empty()) {
    const Character character = first_character(text);
    std::array<utf8proc_int32_t, 4> parts{};  // no canonical decomposition is longer
    const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code), parts.data(),
                                                           parts.size(), kNfc, nullptr);
    CHECK(count >= 0 && count <= std::ssize(parts));
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(character.size);
  }
}

// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(std::vector<utf8proc_int32_t>& codes) {
  const auto is_starter = [](utf8proc_int32_t code) { return combining_class(code) == 0; };
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if_not(run, codes.end(), is_starter);
    const auto end = std::find_if(run, codes.end(), is_starter);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end;
  }
}

void append_nfc(std::string_view text, std::vector<utf8proc_int32_t>& codes, std::string& out) {
  codes.clear();
  decompose(text, codes);
  order_marks(codes);
  codes.push_back(0);  // room for the terminator that utf8proc writes
  const utf8proc_ssize_t size = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, kNfc);
  CHECK(size >= 0);
  out.append(reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(size));
}

}  // namespace

size_t leading_space_size(std::string_view text) {
  size_t end = 0;
  for (Character next = first_character(text); is_space(next.code); next = first_character(text.substr(end))) {
    end += next.size;
  }
  return end;
}

size_t trailing_space_size(std::string_view text) {
  size_t begin = text.size();
  while (begin > 0) {
    const size_t previous = previous_character(text, begin);
    if (!is_space(first_character(text.substr(previous)).code)) break;
    begin = previous;
  }
  return text.size() - begin;
}

// An ASCII character never combines with what precedes it, so only the stretches between them need work.
std::string to_nfc(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  std::vector<utf8proc_int32_t> codes;
  for (auto done = text.begin(); done != text.end();) {
    auto begin = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(begin, text.end(), is_ascii);
    if (begin != done) --begin;
    out.append(done, begin);
    append_nfc({begin, end}, codes, out);
    done = end;
  }
  return out;
}

std::string mark_spaces(std::string_view text, bool prefix) {
  std::string out;
  out.reserve(text.size() + (kSpaceMark.size() - 1) * std::ranges::count(text, ' ') + kSpaceMark.size());
  if (prefix) out += kSpaceMark;
  for (const char byte : text) {
    if (byte == ' ') {
      out += kSpaceMark;
    } else {
      out += byte;
    }
  }
  return out;
}

void append_unmarked(std::string_view text, std::string& out) {
  for (size_t mark = text.find(kSpaceMark); mark != std::string_view::npos; mark = text.find(kSpaceMark)) {
    out.append(text.substr(0, mark)) += ' ';
    text.remove_prefix(mark + kSpaceMark.size());
  }
  out += text;
}

}  // namespace plimsoll::tokenizing
