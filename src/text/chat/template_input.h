#pragma once

#include "text/chat/conversation.h"
#include "text/chat/template_habits.h"

namespace plimsoll {

// The conversation in the template, up to the opening of the assistant's turn, after reshaping what the template would
// refuse or lose. Without `habits.calls`, calls and results become plain messages in Qwen's JSON form.
Result<MarkedText> render_conversation(const ChatTemplate& chat_template, const TemplateHabits& habits,
                                       const Conversation& conversation, Bytes most_output);

}  // namespace plimsoll
