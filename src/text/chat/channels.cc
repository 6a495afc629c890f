#include "text/chat/channels.h"

#include <algorithm>

namespace plimsoll {
namespace {

constexpr std::string_view kCallChannel = "<|channel|>commentary";
constexpr std::string_view kAnswerChannel = "<|channel|>final";
constexpr std::string_view kRecipient = " to=functions.";

// A header may end by saying that the text is JSON.
StateId end_of_header(GrammarBuilder& builder, StateId text) {
  const StateId end = builder.literal(kEndOfHeader, text);
  return builder.one_of({{"", end}, {" json", end}, {" <|constrain|>json", end}, {"<|constrain|>json", end}});
}

}  // namespace

ChannelHeader read_channel_header(std::string_view text) {
  const size_t recipient = text.find(kRecipient);
  if (recipient == std::string_view::npos) return {.is_reasoning = text.find(kReasoningChannel) < text.size()};
  text.remove_prefix(recipient + kRecipient.size());
  return {.is_reasoning = true, .tool = {text.begin(), std::ranges::find_if_not(text, is_name_byte)}};
}

// The template puts the recipient before the channel, and the model mostly after it.
StateId channel_reply(GrammarBuilder& builder, const ChannelRules& rules) {
  const auto message = [&](std::string_view channel, StateId next) {
    const StateId text =
        builder.until(kEndOfMessage, builder.literal(kNextMessage, next), rules.is_free ? kEndState : kDeadState);
    return builder.literal(channel, builder.literal(kEndOfHeader, text));
  };
  const StateId recipient = builder.literal(kRecipient, rules.calls);
  const StateId call = builder.one_of(
      {{"", recipient}, {std::string(kCallChannel), recipient}, {std::string(kReasoningChannel), recipient}});
  StateId reply = builder.either(call, builder.literal(kAnswerChannel, end_of_header(builder, rules.answer)));
  // Before a call, the model may tell the user what it is about to do.
  if (rules.is_free && rules.calls != kDeadState) reply = builder.either(message(kCallChannel, reply), reply);
  return rules.may_reason ? builder.either(message(kReasoningChannel, reply), reply) : reply;
}

StateId channel_after_name(GrammarBuilder& builder) {
  const StateId end = end_of_header(builder, kReturnState);
  return builder.either(builder.literal(kCallChannel, end), end);
}

}  // namespace plimsoll
