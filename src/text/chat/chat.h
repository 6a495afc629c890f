// From a conversation to its prompt, its grammar and the parser of its reply.
#pragma once

#include "plimsoll/bytes.h"
#include "plimsoll/conversation.h"
#include "plimsoll/reply_parser.h"
#include "plimsoll/request.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plimsoll {

struct ChatRequest {
  Request request;     // with its prompt and grammar; the caller adds the rest
  ReplyParser parser;  // to be given each token from Request::on_token
};

// A stateful model `wants_boundaries`, and finding them renders the conversation again.
// Errors: kDoesNotFit if the prompt's text passes `most_prompt_bytes`; kBadUsage for a conversation or a schema that
// cannot be used; kBadModel for a broken template.
Result<ChatRequest> prepare_chat(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                                 const Conversation& conversation, Bytes most_prompt_bytes,
                                 bool wants_boundaries = false);

// For a prompt that is no conversation: the grammar of its schema, pattern or choices alone, of which it has one.
Result<std::shared_ptr<const Grammar>> make_answer_grammar(const Tokenizer& tokenizer,
                                                           const Conversation& conversation);

// The most heap that prepare_chat() takes while it runs, its result included and the conversation itself not.
Bytes chat_preparing_heap_bytes(Bytes most_prompt_bytes);
// The most heap that a prepared request's grammar, its matcher and its parser hold until the reply ends. The prompt's
// tokens, the stop strings, and the reply's tokens and text, are extra.
Bytes chat_running_heap_bytes();

}  // namespace plimsoll
