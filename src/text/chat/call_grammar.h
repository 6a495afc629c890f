#pragma once

#include "plimsoll/conversation.h"
#include "plimsoll/result.h"
#include "text/chat/reply_form.h"

namespace plimsoll {

// The most heap that a form's tools hold.
constexpr size_t kMostCallableToolBytes = size_t{256} << 10;

bool may_call(const Conversation& conversation, const Tool& tool);

// Where a reply's calls, and with them its end, can be entered.
struct CallStates {
  StateId head = kDeadState;
  StateId name = kDeadState;
};

// The grammar of the calls in the form's syntax. It fills in the form's tools.
Result<CallStates> add_calls(const JsonRules& json, const Conversation& conversation, ReplyForm& form);

Error too_many_states();

}  // namespace plimsoll
