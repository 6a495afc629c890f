#pragma once

#include "server/api/api.h"

namespace plimsoll::server {

// A tool that the model knows as a plain function, and the client as something else.
struct ToolAlias {
  std::string function;
  std::string space, name;
  bool custom = false;  // it takes free text, which the function has as its parameter `input`
};

std::unique_ptr<ReplyWriter> make_responses_writer(const Field& body, std::vector<ToolAlias> aliases);

}  // namespace plimsoll::server
