#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/builder.h"

namespace plimsoll {

constexpr char32_t kLastCharacter = 0x10FFFF;

// A set of Unicode code points.
class CharSet {
 public:
  CharSet() = default;
  CharSet(char32_t low, char32_t high) : edges_{low, high + 1} {}
  // Each two characters are the ends of a range.
  static CharSet ranges(std::u32string_view ends);
  // What \p{name} matches among the first four planes, which hold every script.
  static std::optional<CharSet> with_property(std::string_view name);
  static constexpr char32_t kLastWithProperty = 0x33FFF;

  CharSet operator|(const CharSet& other) const;
  CharSet operator~() const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  auto operator<=>(const CharSet&) const = default;

  bool empty() const { return edges_.empty(); }
  bool holds(char32_t code) const;
  // The range must lie above all that it holds.
  void append(char32_t low, char32_t high);
  // In ascending order, where each range starts and where it has ended.
  const std::vector<char32_t>& edges() const { return edges_; }

 private:
  std::vector<char32_t> edges_;
};

// One of the characters in UTF-8, and then `next`.
StateId utf8_character(GrammarBuilder& builder, const CharSet& set, StateId next);

}  // namespace plimsoll
