// JSON as JavaScript and Python write it, made fit for a strict parser. Whatever else is wrong with it stays wrong.
#pragma once

#include <string>
#include <string_view>

namespace plimsoll {

// In place and at the same length: half a surrogate pair becomes U+FFFD, an integer past 64 bits a float, and a number
// past the largest float 1e308.
void mend_json(std::string& text);
// The same, in a copy.
std::string mended_json(std::string_view text);
// For text that is only shown: such numbers become strings, and so keep their digits.
std::string mended_json_with_every_digit(std::string text);

}  // namespace plimsoll
