#pragma once

#include "plimsoll/conversation.h"
#include "text/chat/message_list.h"
#include "text/chat/template_habits.h"

namespace plimsoll {

// The conversation in the template, up to the opening of the assistant's turn, in the first HistoryShape that it takes.
// If the answer is begun and no messages are added, it goes on to the end of that answer's text.
Result<MarkedText> render_conversation(const ChatTemplate& chat_template, const TemplateHabits& habits,
                                       const Conversation& conversation, Bytes most_output, Messages messages);

}  // namespace plimsoll
