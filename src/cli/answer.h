#pragma once

#include "cli/chat_turn.h"

namespace plimsoll::cli {

// Prints a turn's reply as it is written, and then its statistics. Ctrl-C ends it.
Result<ChatReply> answer(Engine& engine, const Arguments& arguments, ChatTurn& turn);

}  // namespace plimsoll::cli
