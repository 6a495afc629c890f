#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace plimsoll {

using Token = int32_t;

struct Message {
  std::string role;     // "system", "user" or "assistant"
  std::string content;  // always text: it never yields a control token
};

// A gap in a file, for a code model to fill. All of it is text.
struct Infill {
  std::string prefix{}, suffix{};
  std::vector<std::pair<std::string, std::string>> other_files{};  // each name and its contents
};

}  // namespace plimsoll
