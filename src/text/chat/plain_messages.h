// The public interface's messages, as the conversation that the server would make of them.
#pragma once

#include <span>

#include "plimsoll/bytes.h"
#include "plimsoll/chat.h"
#include "plimsoll/conversation.h"
#include "plimsoll/result.h"

namespace plimsoll {

Result<Conversation> conversation_of(std::span<const Message> messages);
// A bound on their prompt's text that no sound template reaches.
Bytes most_prompt_bytes_of(std::span<const Message> messages);

}  // namespace plimsoll
