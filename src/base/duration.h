#pragma once

#include <optional>
#include <string_view>

namespace plimsoll {

// In seconds, from "90", "-1", "500ms", "5m" or "1h30m".
std::optional<double> parse_duration(std::string_view text);

}  // namespace plimsoll
