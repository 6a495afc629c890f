#pragma once

#include <span>
#include <vector>

#include "text/chat/template_habits.h"
#include "text/tokenizer.h"

namespace plimsoll {

// Request::boundaries for a conversation's prompt: where another chat with the same instructions, the next turn of this
// one, and the next step of a run of tool calls would each part from it. Templates rewrite earlier turns, above all by
// dropping their reasoning, so each is found by rendering such a prompt.
std::vector<uint32_t> find_boundaries(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                                      const TemplateHabits& habits, const Conversation& conversation,
                                      std::span<const Token> prompt, Bytes most_prompt_bytes);

}  // namespace plimsoll
