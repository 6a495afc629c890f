// Prompts that ask a code model for the text between a prefix and a suffix.
#pragma once

#include "plimsoll/chat.h"
#include "text/tokenizer.h"

namespace plimsoll {

bool can_infill(const Tokenizer& tokenizer);
Result<std::vector<Token>> infill_prompt(const Tokenizer& tokenizer, const Infill& infill);

}  // namespace plimsoll
