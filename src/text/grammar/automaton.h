#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "plimsoll/result.h"
#include "text/grammar/budget.h"
#include "text/grammar/char_set.h"

namespace plimsoll {

// One thing that is asked of a text.
struct TextCondition {
  enum class Kind : uint8_t {
    kSearch,  // a regular expression matches somewhere in it
    kMatch,   // one matches all of it
    kEquals,
    kContains,
  };

  Kind kind = Kind::kSearch;
  std::string_view source;
  bool holds = true;  // or must not

  auto operator<=>(const TextCondition&) const = default;
};

// A deterministic automaton over characters, for the texts that meet some conditions in every dialect.
struct Automaton {
  static constexpr uint16_t kNowhere = 0;
  static constexpr uint16_t kStart = 1;
  // The most that making one takes.
  static constexpr size_t kMostHeap = size_t{6} << 20;

  // An error's message says what a pattern has or is.
  static Result<Automaton> make(std::span<const TextCondition> conditions, SchemaBudget& budget);

  size_t size() const { return accepting.size(); }
  uint16_t next(size_t state, size_t kind) const { return moves[state * classes.size() + kind]; }
  bool accepts(std::string_view text) const;
  size_t heap_bytes() const;

  std::vector<CharSet> classes;  // no condition tells two characters of one class apart
  std::vector<uint16_t> moves;
  std::vector<bool> accepting;
  CountRange length;  // which the text must keep to as well
};

}  // namespace plimsoll
