#pragma once

#include <string_view>

#include "plimsoll/result.h"
#include "text/grammar/builder.h"

namespace plimsoll {

// A rule for the plain texts that match a regular expression from their first character to their last.
Result<StateId> regex_rule(GrammarBuilder& builder, std::string_view pattern);

}  // namespace plimsoll
