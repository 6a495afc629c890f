// The hub's JSON answers. Each `body` gains the spare capacity that the parser needs.
#pragma once

#include <string>

#include "hub/repository.h"

namespace plimsoll {

Result<std::string> parse_commit(std::string& body, const std::string& subject);
Status parse_tree_page(std::string& body, const std::string& subject, Repository::Files& files);

}  // namespace plimsoll
