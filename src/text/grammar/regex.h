// The syntax of regular expressions: ECMAScript's, with the spellings that Python and Rust add.
#pragma once

#include <string_view>
#include <vector>

#include "plimsoll/result.h"
#include "text/grammar/budget.h"
#include "text/grammar/char_set.h"

namespace plimsoll {

struct Regex {
  enum class Kind : uint8_t { kSequence, kChoice, kRepeat, kCharacter, kStart, kEnd, kAhead, kNotAhead };

  Kind kind = Kind::kSequence;
  std::vector<Regex> parts;
  CountRange repeats;
  // Dialects differ on what \w, \d, \s and . match beyond ASCII: these are matched in all of them, and in any.
  CharSet sure;
  CharSet possible;
};

// An error's message is only what the pattern has or is, such as "has a backreference".
Result<Regex> parse_regex(std::string_view pattern, SchemaBudget& budget);

}  // namespace plimsoll
