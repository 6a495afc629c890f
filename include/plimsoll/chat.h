#pragma once

#include <cstdint>
#include <string>

namespace plimsoll {

using Token = int32_t;

struct Message {
  std::string role;     // "system", "user" or "assistant"
  std::string content;  // always text: it never yields a control token
};

}  // namespace plimsoll
