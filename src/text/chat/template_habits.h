// What a chat template can take, found by rendering small conversations with it.
#pragma once

#include <cstdint>

#include "plimsoll/conversation.h"
#include "text/chat/call_syntax.h"
#include "text/chat/channels.h"
#include "text/chat/reasoning_settings.h"
#include "text/chat_template.h"

namespace plimsoll {

enum class CallIds : uint8_t {
  kAny,
  kNineCharacters,  // letters and digits, as Mistral's
  kNameAndNumber,   // functions.NAME:N, as Kimi's
};

struct TemplateHabits {
  bool takes_system = true;
  bool takes_system_alone = true;
  bool keeps_system_after_answer = true;  // when the last message is not the user's
  bool takes_later_system = true;         // and leaves it in its place
  bool takes_repeated_roles = true;
  bool wants_reasoning_part = false;        // in a list of content, instead of reasoning_content
  const ChannelFormat* channels = nullptr;  // if a reply is several messages

  const CallSyntax* calls = nullptr;  // how it writes calls, if in a known way, and if it shows their results
  bool lists_tools = false;
  bool needs_tool_list = false;  // see ChatTemplate
  bool takes_several_calls = true;
  bool wants_argument_text = false;  // instead of an object
  bool wants_null_content = false;   // beside calls
  bool takes_content_with_calls = true;
  bool puts_content_after_results = false;  // and so ends the turn, as Gemma 4's does
  CallIds call_ids = CallIds::kAny;
  std::string_view result_role = "tool";

  const ReasoningSyntax* reasoning = nullptr;  // if the template knows of any
  ReasoningControls reasoning_controls;
};

// This takes dozens of renderings. ChatTemplate::habits() keeps the result.
TemplateHabits find_habits(const ChatTemplate& chat_template);

// The template's habits, as they bear on one conversation.
TemplateHabits habits_for(const ChatTemplate& chat_template, const Conversation& conversation);

}  // namespace plimsoll
