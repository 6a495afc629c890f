#pragma once

#include <string>
#include <string_view>

#include "plimsoll/result.h"

namespace plimsoll {

// The owner and the name are safe in a URL and in a path as they are.
struct HubName {
  std::string owner;
  std::string name;
  std::string quant;  // empty if none was given

  static Result<HubName> parse(std::string_view text);
  std::string repository() const { return owner + "/" + name; }
  std::string label() const { return "hf:" + repository(); }
};

}  // namespace plimsoll
