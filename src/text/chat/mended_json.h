#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plimsoll {

// What becomes of an integer that needs more than 64 bits.
enum class LongIntegers : uint8_t { kRounded, kQuoted };

// JSON as JavaScript and Python write it, made fit for a strict parser: half a surrogate pair becomes U+FFFD, and a
// number past the range of a double becomes a string. Whatever else is wrong with it stays wrong.
std::string mended_json(std::string_view text, LongIntegers long_integers = LongIntegers::kRounded);

}  // namespace plimsoll
