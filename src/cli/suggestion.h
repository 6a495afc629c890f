#pragma once

#include <span>
#include <string>
#include <string_view>

namespace plimsoll::cli {

// "; did you mean X?" for the known word that is a slip or two away, or that begins with the typed one. Else empty.
std::string suggestion(std::string_view typed, std::span<const std::string> known);

}  // namespace plimsoll::cli
