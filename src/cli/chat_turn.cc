#include "cli/chat_turn.h"

#include <utility>

#include "base/errors.h"

namespace plimsoll::cli {
namespace {

// The plan's heap reserve holds this much of a reply, twice and while it grows. Only a model that loops on its longest
// tokens writes more.
Bytes most_reply_text(uint32_t context) { return KiB(512) + Bytes(32) * context; }

}  // namespace

Result<ChatTurn> ChatTurn::prepare(const Model& model, const Arguments& arguments,
                                   const std::vector<ChatMessage>& earlier, const std::string& text) {
  ChatTurn turn;
  if (arguments.raw) {
    turn.request_ = {.stop = arguments.stop, .continues_text = true, .stops_on_control_tokens = true};
    TRY_ASSIGN(turn.request_.prompt, model.vocabulary().templated_prompt(text));
  } else {
    Conversation conversation{.stop = arguments.stop};
    if (arguments.system) conversation.messages.push_back({Role::kSystem, *arguments.system});
    conversation.messages.insert(conversation.messages.end(), earlier.begin(), earlier.end());
    conversation.messages.push_back({Role::kUser, text});
    Bytes most_prompt_bytes = KiB(64);
    for (const ChatMessage& message : conversation.messages) {
      most_prompt_bytes += Bytes(2 * (message.content.size() + message.reasoning.size()) + 256);
    }
    TRY_ASSIGN(ChatRequest chat, prepare_chat(model.vocabulary(), conversation, most_prompt_bytes, is_stateful(model)));
    turn.request_ = std::move(chat.request);
    turn.parser_ = std::move(chat.parser);
  }
  turn.request_.max_tokens = arguments.max_tokens;
  turn.request_.sampling = arguments.sampling.over(model.default_sampling());
  turn.request_.ignore_eos = arguments.ignore_eos;
  return turn;
}

Request ChatTurn::start(uint32_t context, std::function<void(std::string_view)> show) {
  most_text_ = most_reply_text(context);
  show_ = std::move(show);
  if (!parser_) request_.on_text = show_;
  request_.on_token = [this](const ReplyToken& token) {
    written_ += Bytes(token.bytes.size());
    if (parser_) take(parser_->add(token));
    return !is_full() && !(parser_ && parser_->stop_string());
  };
  return std::move(request_);
}

ChatMessage ChatTurn::finish() {
  if (parser_) take(parser_->finish());
  return std::move(message_);
}

void ChatTurn::take(const std::vector<ReplyEvent>& events) {
  for (const ReplyEvent& event : events) {
    const bool reasoning = event.kind == ReplyEvent::Kind::kReasoning;
    if (std::exchange(in_reasoning_, reasoning) != reasoning) show_(reasoning ? "<think>\n" : "\n</think>\n\n");
    show_(event.text);
    (reasoning ? message_.reasoning : message_.content) += event.text;
  }
}

}  // namespace plimsoll::cli
