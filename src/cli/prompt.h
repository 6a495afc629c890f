#pragma once

#include "cli/arguments.h"
#include "plimsoll/model.h"

namespace plimsoll::cli {

// A file, or standard input for "-", without its byte-order mark.
Result<std::string> read_text(const std::string& path);

// The same, with Windows line ends read as plain ones.
Result<std::string> read_lines(const std::string& path);

// PROMPT or --prompt-file, if either was given.
Result<std::optional<std::string>> given_prompt(const Arguments& arguments);

// The --system message, if there is one.
std::vector<Message> opening_messages(const Arguments& arguments);

// Through the chat template, unless --raw.
Result<std::vector<Token>> prompt_tokens(const Model& model, const Arguments& arguments, const std::string& text);

}  // namespace plimsoll::cli
