#include "cli/chat_turn.h"

#include <utility>

#include "base/errors.h"

namespace plimsoll::cli {

Result<ChatTurn> ChatTurn::prepare(const Model& model, const std::vector<Message>& messages, bool raw,
                                   const std::vector<std::string>& stop) {
  ChatTurn turn;
  if (raw) {
    turn.request_ = {.stop = stop, .continues_text = true};
    TRY_ASSIGN(turn.request_.prompt, model.vocabulary().raw_prompt(messages.back().content));
    return turn;
  }
  Conversation conversation{.stop = stop};
  Bytes most_prompt_bytes = KiB(64);
  for (const auto& [role, content] : messages) {
    conversation.messages.push_back({role == "system" ? Role::kSystem
                                     : role == "user" ? Role::kUser
                                                      : Role::kAssistant,
                                     content});
    most_prompt_bytes += Bytes(2 * content.size() + 256);
  }
  TRY_ASSIGN(ChatRequest chat, prepare_chat(model.vocabulary(), conversation, most_prompt_bytes, is_stateful(model)));
  turn.request_ = std::move(chat.request);
  if (chat.needs_parser) {
    turn.parser_ = std::move(chat.parser);
  } else {
    turn.request_.stop = stop;
  }
  return turn;
}

Request ChatTurn::start(std::function<void(std::string_view)> show) {
  if (!parser_) {
    request_.on_text = std::move(show);
    return std::move(request_);
  }
  show_ = std::move(show);
  request_.on_token = [this, &parser = *parser_](const ReplyToken& token) {
    take(parser.add(token));
    return !parser.stop_string();
  };
  return std::move(request_);
}

Message ChatTurn::finish(Reply& reply) {
  if (!parser_) return {"assistant", reply.text};
  take(parser_->finish());
  reply.text = std::move(shown_);
  return {"assistant", std::move(answer_)};
}

void ChatTurn::take(const std::vector<ReplyEvent>& events) {
  for (const auto& [kind, text] : events) {
    const bool reasoning = kind == ReplyEvent::Kind::kReasoning;
    if (std::exchange(in_reasoning_, reasoning) != reasoning) write(reasoning ? "<think>\n" : "\n</think>\n\n");
    write(text);
    if (!reasoning) answer_ += text;
  }
}

void ChatTurn::write(std::string_view text) {
  shown_ += text;
  show_(text);
}

}  // namespace plimsoll::cli
