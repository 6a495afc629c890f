#pragma once

#include <span>

#include "text/chat/conversation.h"
#include "text/chat/template_habits.h"

namespace plimsoll {

// What is rendered in place of a conversation's own messages.
struct Messages {
  std::span<const ChatMessage> kept, added;
};

// The conversation in the template, up to the opening of the assistant's turn, after reshaping what the template would
// refuse or lose. Without `habits.calls`, calls and results become plain messages in Qwen's JSON form.
Result<MarkedText> render_conversation(const ChatTemplate& chat_template, const TemplateHabits& habits,
                                       const Conversation& conversation, Bytes most_output, Messages messages);

}  // namespace plimsoll
