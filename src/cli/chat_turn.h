#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cli/arguments.h"
#include "plimsoll/chat_request.h"
#include "plimsoll/engine.h"

namespace plimsoll::cli {

// One reply of `run`, shown as the model writes it. Whatever a model's own markers, its reasoning is shown between
// <think> and </think>.
class ChatTurn {
 public:
  // The reply to `text`, after --system and the `earlier` messages. With --raw, `text` is the whole prompt.
  static Result<ChatTurn> prepare(const Model& model, const Arguments& arguments,
                                  const std::vector<ChatMessage>& earlier, const std::string& text);

  Request& request();
  // Uses up the request. A raw reply has no message.
  Result<ChatReply> generate(Engine& engine, const std::function<void(std::string_view)>& show);

 private:
  std::variant<Request, ChatRequest> prepared_;
};

}  // namespace plimsoll::cli
