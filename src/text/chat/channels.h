// Formats in which a reply is a few messages, each with a header that says what it is. In gpt-oss's, Harmony:
//   <|channel|>analysis<|message|>REASONING<|end|><|start|>assistant<|channel|>final<|message|>ANSWER
// Calls are the last messages. Their headers name the tool, and their texts hold the arguments.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/chat/call_syntax.h"
#include "text/grammar/builder.h"

namespace plimsoll {

struct ChannelFormat {
  // Whole headers. Before a call, the model may tell the user what it is about to do: that is the preamble.
  std::string_view reasoning, preamble, answer;
  std::array<std::string_view, 3> header_ends;
  std::string_view recipient;  // comes before a tool's name
  std::string_view end_of_message, next_message;
  std::string_view tags;       // the control tokens in all of these
  CallSyntax calls;            // in their plainest spelling; without `again` there is one at most
  bool closes_answer = false;  // whether the last message has its end too
  bool is_harmony = false;     // its headers have several spellings, and its template its own name for reasoning
};

std::span<const ChannelFormat> channel_formats();

struct ChannelHeader {
  size_t size = 0, size_of_end = 0;  // the first includes the second
  bool is_reasoning = false;         // so is a call, where there are no tools
  std::string tool;                  // empty unless it is a call
};

// From the text that follows a message. Nothing until the header is whole.
std::optional<ChannelHeader> read_channel_header(const ChannelFormat& format, std::string_view text);

// Whether a call's header would read as that of another kind of message.
bool is_reserved_name(const ChannelFormat& format, std::string_view tool);

struct ChannelRules {
  StateId calls = kDeadState;   // from the tool's name on
  StateId answer = kDeadState;  // from the end of its header on
  bool may_reason = false;
  bool is_free = false;  // neither a call nor a schema is demanded
};

// The grammar of a whole reply.
StateId channel_reply(GrammarBuilder& builder, const ChannelFormat& format, const ChannelRules& rules);
// The rule for the rest of a call's header in Harmony, after the tool's name.
StateId harmony_after_name(GrammarBuilder& builder);

}  // namespace plimsoll
