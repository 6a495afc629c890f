// Finding the answer that a trace gives, and the one that a round agrees on.
#pragma once

#include "plimsoll/reason.h"

namespace plimsoll {

inline constexpr size_t kLongestAnswer = 256;

// The last whole \boxed{...}, or else the rest of the sentence after the last "answer is" or "answer:". Where the reply
// was cut short, its last sentence does not count.
std::optional<std::string> extract_answer(std::string_view reply, bool cut_short);

struct Majority {
  uint32_t trace;  // the first that gives the answer
  uint32_t votes;
};

// The answer that more traces give than any other. Case, spaces and thousands separators make no difference.
std::optional<Majority> find_majority(std::span<const Trace> round);

}  // namespace plimsoll
