// The hub's JSON answers, and the lists of files that the cache keeps. Each `body` gains the spare capacity that the
// parser needs.
#pragma once

#include <optional>
#include <string>

#include "hub/repository.h"

namespace plimsoll {

Result<std::string> parse_commit(std::string& body, const std::string& subject);
Status parse_tree_page(std::string& body, const std::string& subject, Repository::Files& files);

// The form of huggingface_hub's trees/COMMIT.json, with sizes alone. Reading gives nothing for any other form.
std::string format_saved_listing(const Repository::Files& files);
std::optional<Repository::Files> parse_saved_listing(std::string& body);

}  // namespace plimsoll
