#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.h"
#include "engine/chat_request.h"

namespace plimsoll::cli {

// One reply of `run`, shown as the model writes it. Whatever a model's own markers, its reasoning is shown between
// <think> and </think>.
class ChatTurn {
 public:
  // The reply to `text`, after --system and the `earlier` messages. With --raw, `text` is the whole prompt.
  static Result<ChatTurn> prepare(const Model& model, const Arguments& arguments,
                                  const std::vector<ChatMessage>& earlier, const std::string& text);

  Request& request() { return request_; }
  // The request, once; its text goes to `show`. The turn must stay in its place until finish().
  Request start(uint32_t context, std::function<void(std::string_view)> show);
  // Shows what was held back, and gives the message that the conversation goes on with.
  ChatMessage finish();
  // Whether the reply was ended because its text had no more room.
  bool is_full() const { return written_ > most_text_; }

 private:
  void take(const std::vector<ReplyEvent>& events);

  Request request_;
  std::optional<ReplyParser> parser_;  // unless it is raw
  std::function<void(std::string_view)> show_;
  ChatMessage message_{Role::kAssistant};
  Bytes written_, most_text_;
  bool in_reasoning_ = false;
};

}  // namespace plimsoll::cli
