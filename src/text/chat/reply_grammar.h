#pragma once

#include "plimsoll/conversation.h"
#include "plimsoll/result.h"
#include "text/chat/reply_form.h"

namespace plimsoll {

// The grammar for a reply to a conversation with tools, a constraint or channels. It fills in the rest of the form.
// Where the form allows no calls, `syntax` is what the answer may not open.
Result<Grammar> make_reply_grammar(const Conversation& conversation, const CallSyntax& syntax, ReplyForm& form);

// The grammar of the conversation's schema, pattern or choices alone.
Result<Grammar> make_answer_grammar(const Conversation& conversation);

bool must_call(const Conversation& conversation);
// Whether it has a schema, a pattern or choices for the answer.
bool has_constraint(const Conversation& conversation);

}  // namespace plimsoll
