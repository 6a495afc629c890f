#pragma once

#include <string_view>

namespace plimsoll {

// Two regular expressions for whole strings.
struct StringFormat {
  std::string_view name;
  std::string_view narrow;  // every match has the format
  std::string_view wide;    // all that has the format matches
};

// Null for a format that is only an annotation.
const StringFormat* find_format(std::string_view name);

}  // namespace plimsoll
