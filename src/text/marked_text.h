#pragma once

#include <string>
#include <vector>

namespace plimsoll {

// A stretch of a prompt. Only a trusted one, which the chat template wrote itself, can yield control tokens.
struct TextSpan {
  std::string text;
  bool trusted = false;

  bool operator==(const TextSpan&) const = default;
};

// Neighbouring spans differ in trust, and none is empty.
using MarkedText = std::vector<TextSpan>;

}  // namespace plimsoll
