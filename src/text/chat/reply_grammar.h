#pragma once

#include "plimsoll/result.h"
#include "text/chat/conversation.h"
#include "text/chat/reply_form.h"

namespace plimsoll {

// The grammar for a reply to a conversation with tools, a schema or channels. It fills in the form's parameter types.
Result<Grammar> make_reply_grammar(const Conversation& conversation, const CallSyntax& syntax, ReplyForm& form);

// The most heap that the parameter types hold.
constexpr size_t kMostParameterTypeBytes = size_t{192} << 10;

}  // namespace plimsoll
