#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/chat_request.h"

namespace plimsoll::cli {

// One reply of `run`, shown as the model writes it. Where control tokens part its reasoning from its answer, as in
// gpt-oss, the reasoning is put between the tags that other models write.
class ChatTurn {
 public:
  // With `raw`, the last message is continued as it is.
  static Result<ChatTurn> prepare(const Model& model, const std::vector<Message>& messages, bool raw,
                                  const std::vector<std::string>& stop);

  Request& request() { return request_; }
  // The request, once; its text goes to `show`. The turn must stay in its place until finish().
  Request start(std::function<void(std::string_view)> show);
  // Sets the reply's text to what was shown, and gives the message that the conversation goes on with.
  Message finish(Reply& reply);

 private:
  void take(const std::vector<ReplyEvent>& events);
  void write(std::string_view text);

  Request request_;
  std::optional<ReplyParser> parser_;
  std::function<void(std::string_view)> show_;
  std::string shown_, answer_;
  bool in_reasoning_ = false;
};

}  // namespace plimsoll::cli
