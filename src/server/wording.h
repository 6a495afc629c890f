// The library's messages, in the words of those who read them.
#pragma once

#include <string>
#include <string_view>

namespace plimsoll::server {

// For whoever started the program: each setting is its flag.
std::string in_flags(std::string_view message);

// For a client: a setting is its field, if a request has one, and else the server's flag.
std::string in_fields(std::string_view message);

}  // namespace plimsoll::server
