#pragma once

#include <string>
#include <string_view>

#include "plimsoll/result.h"

namespace plimsoll::server {

// A regular expression, without anchors, for the texts of a Lark grammar in which no rule leads back to itself.
// An error's message is only what the grammar has or is, such as "has no rule start".
Result<std::string> lark_as_regex(std::string_view grammar);

}  // namespace plimsoll::server
