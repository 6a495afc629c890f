// From a conversation to the assistant's next message: prepare_chat(), then generate_chat() or submit_chat().
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "plimsoll/bytes.h"
#include "plimsoll/conversation.h"
#include "plimsoll/reply_parser.h"
#include "plimsoll/request.h"
#include "plimsoll/result.h"

namespace plimsoll {

class Engine;
class Model;
class Vocabulary;
enum class RequestId : uint64_t;

struct ChatRequest {
  Request request;                         // with its prompt and grammar; max_tokens and sampling are yours to change
  ReplyParser parser;                      // to be given each token of the reply
  std::shared_ptr<const void> vocabulary;  // keeps alive what those two refer to
};

// Renders the model's template, and compiles what holds the reply to the tools or the schema. It needs no engine, and
// runs on any thread. The sampling is the model's default.
//
// `most_prompt_bytes` bounds the prompt's text, and so the heap; left out, it grows with the conversation.
// Errors: kDoesNotFit past that bound; kBadUsage for a conversation or a schema that cannot be used, or without a
// template; kBadModel for a broken template.
Result<ChatRequest> prepare_chat(const Model& model, const Conversation& conversation,
                                 std::optional<Bytes> most_prompt_bytes = {});
// The same, without the default sampling and the boundaries that a stateful model wants.
Result<ChatRequest> prepare_chat(const Vocabulary& vocabulary, const Conversation& conversation,
                                 std::optional<Bytes> most_prompt_bytes = {});

struct ChatReply {
  // To append to the conversation. Each call has an id, and one that the reply's end cut short is left out.
  ChatMessage message;
  Reply reply;  // the tokens and the figures; its text is as the model wrote it, markup and all
};

using EventHandler = std::function<void(const ReplyEvent&)>;

// Engine::generate() and Engine::submit(), with the reply taken apart as it comes.
Result<ChatReply> generate_chat(Engine& engine, ChatRequest chat, EventHandler on_event = {});
Result<RequestId> submit_chat(Engine& engine, ChatRequest chat, EventHandler on_event,
                              std::function<void(Result<ChatReply>)> on_done);

// Request::grammar for a prompt that is no chat, from the conversation's schema, pattern or choices, of which it has
// one. The vocabulary must outlive it.
Result<std::shared_ptr<const Grammar>> make_answer_grammar(const Vocabulary& vocabulary,
                                                           const Conversation& conversation);

// For Options::host_heap. The most heap that prepare_chat() takes while it runs, its result included and the
// conversation itself not.
Bytes chat_preparing_heap_bytes(Bytes most_prompt_bytes);
// The most heap that a prepared request's grammar, its matcher and its parser hold until the reply ends. The prompt's
// tokens, the stop strings, and the reply's tokens and text, are extra.
Bytes chat_running_heap_bytes();

}  // namespace plimsoll
