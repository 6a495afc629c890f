#pragma once

#include <span>

#include "text/grammar/automaton.h"

namespace plimsoll {

enum class Quoting : uint8_t { kPlain, kJson };

// A rule for the texts that meet the conditions, or kDeadState if none does. As JSON they are in quotes, and only what
// must be escaped is. An error is that of Automaton::make().
Result<StateId> text_rule(GrammarBuilder& builder, std::span<const TextCondition> conditions, CountRange length,
                          Quoting quoting, SchemaBudget& budget);

}  // namespace plimsoll
