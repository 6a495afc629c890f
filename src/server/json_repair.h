#pragma once

#include <string>

namespace plimsoll::server {

// Rewrites, in place and at the same length, what is valid JSON and yet fails in a parser: half a surrogate pair
// becomes U+FFFD, an integer past 64 bits a float, and a number past the largest float 1e308.
void repair_json(std::string& text);

}  // namespace plimsoll::server
