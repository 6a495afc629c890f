#pragma once

#include <string>
#include <string_view>

#include "plimsoll/result.h"

namespace plimsoll {

// Names what is wrong with a model's text file where its first bytes show it; a parser would only call it malformed.
Status check_start_of_text(std::string_view first_bytes, const std::string& path);

}  // namespace plimsoll
