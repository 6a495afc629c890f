// Environment variables, read as huggingface_hub reads them, except that an empty one always counts as unset.
#pragma once

#include <string>

namespace plimsoll {

std::string variable(const std::string& name, const std::string& otherwise = "");

// 1, ON, YES or TRUE, in either case.
bool means_yes(const std::string& value);

// Replaces a leading ~ or ~USER, then $NAME and ${NAME}. What is not defined stays as it is written.
std::string expand_path(const std::string& path);

}  // namespace plimsoll
