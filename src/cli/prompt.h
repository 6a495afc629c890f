#pragma once

#include "cli/arguments.h"

namespace plimsoll::cli {

// A UTF-8 file, or standard input for "-", without its byte-order mark.
Result<std::string> read_text(const std::string& path);

// The same, with Windows line ends read as plain ones. A NUL is refused.
Result<std::string> read_lines(const std::string& path);

// Whether there is a PROMPT or a --prompt-file.
bool names_prompt(const Arguments& arguments);

// Piped input, --prompt-file and PROMPT, joined in that order. Standard input can be read only once.
Result<std::string> read_prompt(const Arguments& arguments);

}  // namespace plimsoll::cli
