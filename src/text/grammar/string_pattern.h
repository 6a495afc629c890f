// A schema's "pattern" and "format".
#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/json_rules.h"

namespace plimsoll {

// What follows the opening quote of a string that matches a regular expression. Nothing if the expression uses more
// than literals, ASCII classes, groups, alternatives, quantifiers and anchors at its ends.
std::optional<StateId> pattern_rest(const JsonRules& rules, std::string_view pattern, CountRange length, StateId next);

// An expression whose every match has the format.
std::optional<std::string_view> pattern_of_format(std::string_view format);

}  // namespace plimsoll
