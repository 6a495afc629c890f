// A conversation's messages as the list that a template takes.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <span>
#include <string_view>

#include "plimsoll/conversation.h"
#include "text/chat/template_habits.h"

namespace plimsoll {

// What is rendered in place of a conversation's own messages.
struct Messages {
  std::span<const ChatMessage> kept, added;
};

// Each is further from what the caller sent, and refused by fewer templates.
enum class HistoryShape : uint8_t {
  kAsSent,   // but for what the template's habits show that it would refuse or lose
  kRegular,  // the user begins, turns alternate, none is empty, and every call has a result
  kPlain,    // and there are only users and assistants, with calls and results in their text
};

// `system` is the leading system message, and is none of `messages`. Without `habits.calls`, calls and results become
// plain messages in Qwen's JSON form.
nlohmann::ordered_json list_messages(std::string_view system, Messages messages, const TemplateHabits& habits,
                                     HistoryShape shape);

void append_paragraph(std::string& text, std::string_view more, std::string_view separator = "\n\n");

}  // namespace plimsoll
