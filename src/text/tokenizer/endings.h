// The tokens that end a reply: those that the model's files name, and those that llama.cpp knows by their spelling.
#pragma once

#include <vector>

#include "text/tokenizer/description.h"
#include "text/tokenizer/token_table.h"

namespace plimsoll::tokenizing {

// Some files leave their own BOS, EOS or end of a turn marked as plain text.
void mark_controls(Description& description);

// Sorted.
std::vector<Token> endings_of(const Description& description, const TokenTable& vocabulary);

}  // namespace plimsoll::tokenizing
