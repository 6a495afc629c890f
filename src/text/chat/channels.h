// gpt-oss's format, Harmony. A reply is a few messages, each with a header that names its channel:
//   <|channel|>analysis<|message|>REASONING<|end|><|start|>assistant<|channel|>final<|message|>ANSWER
// A call is a last message with a recipient, and its text is the arguments.
#pragma once

#include <string>
#include <string_view>

#include "text/chat/call_syntax.h"
#include "text/grammar/builder.h"

namespace plimsoll {

inline constexpr std::string_view kEndOfHeader = "<|message|>";
inline constexpr std::string_view kEndOfMessage = "<|end|>";
inline constexpr std::string_view kNextMessage = "<|start|>assistant";
inline constexpr std::string_view kReasoningChannel = "<|channel|>analysis";
inline constexpr std::string_view kAnswerHeader = "<|channel|>final<|message|>";
inline constexpr std::string_view kChannelTags = "<|start|><|channel|><|constrain|><|message|><|end|>";

// A call in its plainest spelling.
inline constexpr CallSyntax kChannelCall{.open = "<|channel|>commentary to=functions.", .after_name = kEndOfHeader};

struct ChannelHeader {
  bool is_reasoning = false;  // so is a call, where there are no tools
  std::string tool;           // empty unless it is a call
};

// From all that lies between one message's end and the next one's kEndOfHeader.
ChannelHeader read_channel_header(std::string_view text);

struct ChannelRules {
  StateId calls = kDeadState;   // from the tool's name on
  StateId answer = kDeadState;  // from the end of its header on
  bool may_reason = false;
  bool is_free = false;  // neither a call nor a schema is demanded
};

// The grammar of a whole reply.
StateId channel_reply(GrammarBuilder& builder, const ChannelRules& rules);
// The rule for the rest of a call's header, after the tool's name.
StateId channel_after_name(GrammarBuilder& builder);

}  // namespace plimsoll
