// Whether a reply reasons, and for how long.
#pragma once

#include <optional>

#include "plimsoll/conversation.h"
#include "text/chat/reply_form.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plimsoll {

// Null for a model that is not known to reason.
const ReasoningSyntax* find_reasoning_syntax(const ChatTemplate& chat_template);

// For a format without channels. It closes the prompt's reasoning where none is wanted. If the start of the reply could
// not show whether it is reasoning, the prompt `must_decide`.
Reasoning settle_reasoning(MarkedText& prompt, const ReasoningSyntax& syntax, const Conversation& conversation,
                           bool must_decide);

Result<std::optional<ReasoningBudget>> make_reasoning_budget(const Tokenizer& tokenizer,
                                                             const Conversation& conversation, const ReplyForm& form);

}  // namespace plimsoll
