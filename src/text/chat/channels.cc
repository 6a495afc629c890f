#include "text/chat/channels.h"

#include <algorithm>

namespace plimsoll {
namespace {

constexpr std::string_view kEndOfHeader = "<|message|>";
constexpr std::string_view kCallChannel = "<|channel|>commentary";

constexpr ChannelFormat kHarmony{.reasoning = "<|channel|>analysis<|message|>",
                                 .preamble = "<|channel|>commentary<|message|>",
                                 .answer = "<|channel|>final<|message|>",
                                 .header_ends = {kEndOfHeader},
                                 .recipient = " to=functions.",
                                 .end_of_message = "<|end|>",
                                 .next_message = "<|start|>assistant",
                                 .tags = "<|start|><|channel|><|constrain|><|message|><|end|>",
                                 .calls = {.open = "<|channel|>commentary to=functions.", .after_name = kEndOfHeader},
                                 .is_harmony = true};

constexpr ChannelFormat kMuse{.reasoning = " to=self<|message|>",
                              .preamble = " to=user<|message|>",
                              .answer = " to=user<|message|>",
                              .header_ends = {kEndOfHeader},
                              .recipient = " to=",
                              .end_of_message = "<|eom|>",
                              .next_message = "<|start|>assistant",
                              .tags = "<|start|><|message|><|eom|>",
                              .calls = {.open = " to=",
                                        .after_name = "<|message|>~<atem:function_calls>~<atem:invoke name=\"",
                                        .after_name_again = "\">",
                                        .tail = "(~</atem:invoke>)(~</atem:function_calls>)",
                                        .again = "<|eom|><|start|>assistant to=",
                                        .key_open = "~<atem:parameter name=\"",
                                        .key_close = "\">",
                                        .value_close = "</atem:parameter>"}};

constexpr ChannelFormat kInkling{
    .reasoning = "<|message_model|><|content_thinking|>",
    .preamble = "<|message_model|><|content_text|>",
    .answer = "<|message_model|><|content_text|>",
    .header_ends = {"<|content_thinking|>", "<|content_text|>", "<|content_invoke_tool_json|>"},
    .recipient = "<|message_model|>",
    .end_of_message = "<|end_message|>",
    .tags = "<|message_model|><|content_thinking|><|content_text|><|end_message|>",
    .calls = {.open = "<|message_model|>",
              .after_name = R"(<|content_invoke_tool_json|>~{~"name":~")",
              .after_name_again = R"(",~"args":~)",
              .tail = "(~})(<|end_message|>)",
              .again = "<|message_model|>"},
    .closes_answer = true};

constexpr std::array kFormats{kHarmony, kMuse, kInkling};

std::string_view channel_of(std::string_view header) { return header.substr(0, header.size() - kEndOfHeader.size()); }

// A header may end by saying that the text is JSON.
StateId end_of_header(GrammarBuilder& builder, StateId text) {
  const StateId end = builder.literal(kEndOfHeader, text);
  return builder.one_of({{"", end}, {" json", end}, {" <|constrain|>json", end}, {"<|constrain|>json", end}});
}

// In Harmony the template puts the recipient before the channel, and the model mostly after it.
StateId last_message(GrammarBuilder& builder, const ChannelFormat& format, const ChannelRules& rules) {
  const StateId recipient = builder.literal(format.recipient, rules.calls);
  if (!format.is_harmony) return builder.either(recipient, builder.literal(format.answer, rules.answer));
  const StateId call = builder.one_of({{"", recipient},
                                       {std::string(kCallChannel), recipient},
                                       {std::string(channel_of(format.reasoning)), recipient}});
  return builder.either(call, builder.literal(channel_of(format.answer), end_of_header(builder, rules.answer)));
}

}  // namespace

std::span<const ChannelFormat> channel_formats() { return kFormats; }

std::optional<ChannelHeader> read_channel_header(const ChannelFormat& format, std::string_view text) {
  ChannelHeader header;
  for (const std::string_view end : format.header_ends) {
    const size_t at = end.empty() ? std::string_view::npos : text.find(end);
    if (at == std::string_view::npos) continue;
    text = text.substr(0, at + end.size());
    header = {text.size(), end.size()};
  }
  if (header.size == 0) return std::nullopt;
  const size_t recipient = text.find(format.recipient);
  header.is_reasoning = text.ends_with(format.reasoning);
  if (header.is_reasoning || text.ends_with(format.answer) || recipient == std::string_view::npos) return header;
  text.remove_prefix(recipient + format.recipient.size());
  header.is_reasoning = true;
  header.tool = {text.begin(), std::ranges::find_if_not(text, is_name_byte)};
  return header;
}

bool is_reserved_name(const ChannelFormat& format, std::string_view tool) {
  const std::string header = std::string(format.recipient).append(tool).append(kEndOfHeader);
  return header == format.reasoning || header == format.answer;
}

StateId channel_reply(GrammarBuilder& builder, const ChannelFormat& format, const ChannelRules& rules) {
  const auto message = [&](std::string_view header, StateId next) {
    return builder.literal(header, builder.until(format.end_of_message, builder.literal(format.next_message, next),
                                                 rules.is_free ? kEndState : kDeadState));
  };
  StateId reply = last_message(builder, format, rules);
  if (rules.is_free && rules.calls != kDeadState) reply = builder.either(message(format.preamble, reply), reply);
  return rules.may_reason ? builder.either(message(format.reasoning, reply), reply) : reply;
}

StateId harmony_after_name(GrammarBuilder& builder) {
  const StateId end = end_of_header(builder, kReturnState);
  return builder.either(builder.literal(kCallChannel, end), end);
}

}  // namespace plimsoll
