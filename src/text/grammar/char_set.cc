#include "text/grammar/char_set.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>

#include "base/utf8.h"

namespace plimsoll {
namespace {

constexpr char32_t kBlockSize = 2048;  // the surrogates are one block
constexpr char32_t kFirstSurrogate = 0xD800;

bool overlaps(const CharSet& set, char32_t low, char32_t end) {
  const auto above = std::ranges::upper_bound(set.edges(), low);
  return (above - set.edges().begin()) % 2 == 1 || (above != set.edges().end() && *above < end);
}

bool covers(const CharSet& set, char32_t low, char32_t end) {
  const auto above = std::ranges::upper_bound(set.edges(), low);
  return (above - set.edges().begin()) % 2 == 1 && *above >= end;
}

// The byte `first + i`, for each i below `count`, starts the code points from `base + i * 64^more`.
StateId utf8_bytes(GrammarBuilder& builder, const CharSet& set, uint8_t first, uint32_t count, char32_t base, int more,
                   StateId next) {
  const char32_t size = char32_t{1} << (6 * more);
  StateId all = kDeadState;
  StateId run = kDeadState;
  StateId when_covered = more == 0 ? next : kDeadState;
  for (uint32_t i = 0, start = 0; i <= count; ++i) {
    const char32_t low = base + i * size;
    StateId rest = kDeadState;
    if (i < count && overlaps(set, low, low + size)) {
      const bool whole = covers(set, low, low + size);
      rest = whole && when_covered != kDeadState ? when_covered : kDeadState;
      if (rest == kDeadState && more > 0) rest = utf8_bytes(builder, set, 0x80, 64, low, more - 1, next);
      if (whole) when_covered = rest;
    }
    if (rest == run) continue;
    all = builder.either(builder.range(first + start, first + i - 1, run), all);
    run = rest;
    start = i;
  }
  return all;
}

}  // namespace

CharSet CharSet::ranges(std::u32string_view ends) {
  CharSet set;
  for (size_t i = 0; i < ends.size(); i += 2) set = set | CharSet(ends[i], ends[i + 1]);
  return set;
}

std::optional<CharSet> CharSet::with_property(std::string_view name) {
  const std::string source = "\\p{" + std::string(name) + "}+";
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF, &error, &offset, nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  if (!code || !match) return std::nullopt;
  CharSet set;
  std::string text;
  for (char32_t base = 0; base < kLastWithProperty; base += kBlockSize) {
    if (base == kFirstSurrogate) continue;
    text.clear();
    for (char32_t it = base; it < base + kBlockSize; ++it) text += encode_character(it);
    const size_t size = text.size();
    const auto code_from = [&](size_t at) { return at == size ? base + kBlockSize : code_at(text, at); };
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
    for (size_t at = 0; at < size; at = found[1]) {
      const int result = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), size, at,
                                     PCRE2_NO_UTF_CHECK, match.get(), nullptr);
      if (result == PCRE2_ERROR_NOMATCH) break;
      if (result < 0) return std::nullopt;
      set.append(code_from(found[0]), code_from(found[1]) - 1);
    }
  }
  return set;
}

void CharSet::append(char32_t low, char32_t high) {
  if (!edges_.empty() && edges_.back() >= low) {
    edges_.back() = std::max<char32_t>(edges_.back(), high + 1);
  } else {
    edges_.insert(edges_.end(), {low, high + 1});
  }
}

CharSet CharSet::operator|(const CharSet& other) const {
  CharSet both;
  for (size_t i = 0, j = 0; i < edges_.size() || j < other.edges_.size();) {
    const bool mine = j == other.edges_.size() || (i < edges_.size() && edges_[i] < other.edges_[j]);
    const char32_t* range = mine ? &edges_[i] : &other.edges_[j];
    both.append(range[0], range[1] - 1);
    (mine ? i : j) += 2;
  }
  return both;
}

CharSet CharSet::operator~() const {
  CharSet rest;
  char32_t low = 0;
  for (size_t i = 0; i < edges_.size(); i += 2) {
    if (edges_[i] > low) rest.append(low, edges_[i] - 1);
    low = edges_[i + 1];
  }
  if (low <= kLastCharacter) rest.append(low, kLastCharacter);
  return rest;
}

bool CharSet::holds(char32_t code) const { return overlaps(*this, code, code + 1); }

StateId utf8_character(GrammarBuilder& builder, const CharSet& set, StateId next) {
  const StateId ascii = utf8_bytes(builder, set, 0, 128, 0, 0, next);
  if (!overlaps(set, 0x80, kLastCharacter + 1)) return ascii;
  const CharSet three = set & CharSet::ranges(U"\u0800\uD7FF\uE000\uFFFF");
  StateId all = utf8_bytes(builder, set & CharSet(0x10000, kLastCharacter), 0xF0, 5, 0, 3, next);
  all = builder.either(utf8_bytes(builder, three, 0xE0, 16, 0, 2, next), all);
  return builder.either(ascii, builder.either(utf8_bytes(builder, set, 0xC2, 30, 0x80, 1, next), all));
}

}  // namespace plimsoll
