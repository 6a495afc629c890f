// JSON that comes as text inside a conversation.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <optional>
#include <string_view>

#include "plimsoll/result.h"
#include "text/grammar/json_rules.h"

namespace plimsoll {

constexpr size_t kMostJsonDepth = 100;
constexpr size_t kMostJsonValues = 16'384;

// No fewer than the values that parsing would make.
size_t count_json_values(std::string_view text);
// `what` names the text in an error.
Result<nlohmann::ordered_json> parse_json_text(std::string_view text, std::string_view what);
// The type of the value that `text` is, if it is one. Nothing is built.
std::optional<JsonTypes> json_type_of_text(std::string_view text);

}  // namespace plimsoll
