#pragma once

#include "text/tokenizer/description.h"

namespace plimsoll::tokenizing {

// Gemma's vocabulary adds HTML's tags as tokens. They give a chat no structure, so a user's text must yield them.
void mark_html(Description& description);

}  // namespace plimsoll::tokenizing
