#include "plimsoll/chat_request.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "engine/model_parts.h"
#include "plimsoll/engine.h"
#include "text/chat/chat.h"

namespace plimsoll {
namespace {

Result<Role> role_named(const std::string& name) {
  if (name == "system" || name == "developer") return Role::kSystem;
  if (name == "user") return Role::kUser;
  if (name == "assistant") return Role::kAssistant;
  return bad_usage("a message's role is {:?}; use system, user or assistant", name.substr(0, 60));
}

// A bound that no sound template reaches. Templates indent JSON, or spell it out in a syntax of their own.
Bytes ample_prompt_bytes(const Conversation& conversation) {
  size_t entries = conversation.messages.size() + conversation.tools.size();
  size_t text = conversation.answer_start.size() + conversation.answer_reasoning.size();
  size_t json = conversation.template_arguments.size();
  if (conversation.response_schema) json += conversation.response_schema->size();
  for (const Tool& tool : conversation.tools) {
    text += tool.name.size() + tool.description.size();
    json += tool.parameters.size();
  }
  for (const ChatMessage& message : conversation.messages) {
    entries += message.calls.size();
    text += message.content.size() + message.reasoning.size() + message.call_id.size();
    for (const ToolCall& call : message.calls) {
      text += call.id.size() + call.name.size();
      json += call.arguments.size();
    }
  }
  return KiB(64) + Bytes(256) * entries + Bytes(2) * text + Bytes(16) * json;
}

Result<ChatRequest> prepare(const Vocabulary& vocabulary, const Conversation& conversation,
                            std::optional<Bytes> most_prompt_bytes, bool wants_boundaries) {
  TRY(vocabulary.check_chat_template());
  const Bytes bound = most_prompt_bytes ? *most_prompt_bytes : ample_prompt_bytes(conversation);
  const Vocabulary::Parts& text = vocabulary.parts();
  TRY_ASSIGN(ChatRequest chat,
             prepare_chat(text.tokenizer, *text.chat_template, conversation, bound, wants_boundaries));
  chat.vocabulary = std::make_shared<Vocabulary>(vocabulary);
  return chat;
}

// Passes on a reply's events, and joins them into its message.
class MessageBuilder {
 public:
  MessageBuilder(ChatRequest& chat, EventHandler on_event)
      : vocabulary_(std::move(chat.vocabulary)),
        parser_(std::move(chat.parser)),
        on_token_(std::move(chat.request.on_token)),
        on_event_(std::move(on_event)) {
    const std::vector<Token>& prompt = chat.request.prompt;
    prompt_hash_ =
        std::hash<std::string_view>()({reinterpret_cast<const char*>(prompt.data()), prompt.size() * sizeof(Token)});
  }

  bool add(const ReplyToken& token) {
    const bool goes_on = !on_token_ || on_token_(token);
    take(parser_.add(token));
    return goes_on && !parser_.stop_string();
  }

  Result<ChatReply> finish(Result<Reply> reply) {
    take(parser_.finish());
    if (!reply.ok()) return reply.error();
    return ChatReply{std::move(message_), *std::move(reply)};
  }

 private:
  void take(const std::vector<ReplyEvent>& events) {
    for (const ReplyEvent& event : events) {
      record(event);
      if (on_event_) on_event_(event);
    }
  }

  void record(const ReplyEvent& event) {
    switch (event.kind) {
      case ReplyEvent::Kind::kReasoning:
        message_.reasoning += event.text;
        break;
      case ReplyEvent::Kind::kAnswer:
        message_.content += event.text;
        break;
      case ReplyEvent::Kind::kCallStart:
        // From the prompt, so that the ids of a conversation differ and a seeded run repeats.
        call_ = {.id = fmt::format("call_{:x}_{}", prompt_hash_, message_.calls.size()), .name = event.text};
        break;
      case ReplyEvent::Kind::kArguments:
        call_.arguments += event.text;
        break;
      case ReplyEvent::Kind::kCallEnd:
        message_.calls.push_back(std::exchange(call_, {}));
        break;
    }
  }

  std::shared_ptr<const void> vocabulary_;
  ReplyParser parser_;
  std::function<bool(const ReplyToken&)> on_token_;
  EventHandler on_event_;
  size_t prompt_hash_ = 0;
  ChatMessage message_{Role::kAssistant};
  ToolCall call_;
};

std::shared_ptr<MessageBuilder> follow(ChatRequest& chat, EventHandler on_event) {
  auto builder = std::make_shared<MessageBuilder>(chat, std::move(on_event));
  chat.request.on_token = [builder](const ReplyToken& token) { return builder->add(token); };
  return builder;
}

}  // namespace

Result<Conversation> conversation_of(std::span<const Message> messages) {
  Conversation conversation;
  conversation.messages.reserve(messages.size());
  for (const Message& message : messages) {
    TRY_ASSIGN(const Role role, role_named(message.role));
    conversation.messages.push_back({role, message.content});
  }
  return conversation;
}

Result<ChatRequest> prepare_chat(const Model& model, const Conversation& conversation,
                                 std::optional<Bytes> most_prompt_bytes) {
  TRY_ASSIGN(ChatRequest chat,
             prepare(model.vocabulary(), conversation, most_prompt_bytes, has_state(model.parts().spec)));
  chat.request.sampling = model.default_sampling();
  return chat;
}

Result<ChatRequest> prepare_chat(const Vocabulary& vocabulary, const Conversation& conversation,
                                 std::optional<Bytes> most_prompt_bytes) {
  return prepare(vocabulary, conversation, most_prompt_bytes, false);
}

Result<std::vector<Token>> Vocabulary::chat_prompt(std::span<const Message> messages) const {
  TRY_ASSIGN(const Conversation conversation, conversation_of(messages));
  TRY_ASSIGN(ChatRequest chat, prepare_chat(*this, conversation));
  return std::move(chat.request.prompt);
}

Result<ChatReply> generate_chat(Engine& engine, ChatRequest chat, EventHandler on_event) {
  const std::shared_ptr<MessageBuilder> builder = follow(chat, std::move(on_event));
  return builder->finish(engine.generate(std::move(chat.request)));
}

Result<RequestId> submit_chat(Engine& engine, ChatRequest chat, EventHandler on_event,
                              std::function<void(Result<ChatReply>)> on_done) {
  const std::shared_ptr<MessageBuilder> builder = follow(chat, std::move(on_event));
  return engine.submit(std::move(chat.request), [builder, done = std::move(on_done)](Result<Reply> reply) {
    Result<ChatReply> outcome = builder->finish(std::move(reply));
    if (done) done(std::move(outcome));
  });
}

Result<std::shared_ptr<const Grammar>> make_answer_grammar(const Vocabulary& vocabulary,
                                                           const Conversation& conversation) {
  return make_answer_grammar(vocabulary.parts().tokenizer, conversation);
}

}  // namespace plimsoll
