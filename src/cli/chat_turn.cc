#include "cli/chat_turn.h"

#include <utility>

#include "base/errors.h"

namespace plimsoll::cli {
namespace {

using Show = std::function<void(std::string_view)>;

// The plan's heap reserve holds this much of a reply, twice and while it grows. Only a model that loops on its longest
// tokens writes more.
Bytes most_reply_text(uint32_t context) { return KiB(512) + Bytes(32) * context; }

Result<ChatReply> generate_shown(Engine& engine, Request request, const Show& show) {
  request.on_text = show;
  TRY_ASSIGN(Reply reply, engine.generate(std::move(request)));
  return ChatReply{.reply = std::move(reply)};
}

Result<ChatReply> generate_shown(Engine& engine, ChatRequest chat, const Show& show) {
  return generate_chat(engine, std::move(chat), [&show, in_reasoning = false](const ReplyEvent& event) mutable {
    const bool reasoning = event.kind == ReplyEvent::Kind::kReasoning;
    if (std::exchange(in_reasoning, reasoning) != reasoning) show(reasoning ? "<think>\n" : "\n</think>\n\n");
    show(event.text);
  });
}

}  // namespace

Result<ChatTurn> ChatTurn::prepare(const Model& model, const Arguments& arguments,
                                   const std::vector<ChatMessage>& earlier, const std::string& text) {
  ChatTurn turn;
  if (arguments.raw) {
    turn.request() = {.stop = arguments.stop, .continues_text = true, .stops_on_control_tokens = true};
    TRY_ASSIGN(turn.request().prompt, model.vocabulary().templated_prompt(text));
    if (arguments.schema) {
      TRY_ASSIGN(turn.request().grammar,
                 make_answer_grammar(model.vocabulary(), {.response_schema = arguments.schema}));
    }
  } else {
    Conversation conversation{.response_schema = arguments.schema,
                              .thinking = arguments.thinking,
                              .effort = arguments.effort,
                              .stop = arguments.stop};
    if (arguments.system) conversation.messages.push_back({Role::kSystem, *arguments.system});
    conversation.messages.insert(conversation.messages.end(), earlier.begin(), earlier.end());
    conversation.messages.push_back({Role::kUser, text});
    TRY_ASSIGN(turn.prepared_, prepare_chat(model, conversation));
  }
  turn.request().max_tokens = arguments.max_tokens;
  turn.request().sampling = arguments.sampling.over(model.default_sampling());
  turn.request().ignore_eos = arguments.ignore_eos;
  return turn;
}

Request& ChatTurn::request() {
  ChatRequest* chat = std::get_if<ChatRequest>(&prepared_);
  return chat != nullptr ? chat->request : std::get<Request>(prepared_);
}

Result<ChatReply> ChatTurn::generate(Engine& engine, const Show& show) {
  const Bytes most = most_reply_text(*engine.plan().options.context);
  Bytes written;
  request().on_token = [&](const ReplyToken& token) { return (written += Bytes(token.bytes.size())) <= most; };
  TRY_ASSIGN(ChatReply done,
             std::visit([&](auto& prepared) { return generate_shown(engine, std::move(prepared), show); }, prepared_));
  if (written > most) done.reply.finish = Finish::kLength;
  return done;
}

}  // namespace plimsoll::cli
