// From a conversation to its prompt, its grammar and the parser of its reply.
#pragma once

#include "plimsoll/chat_request.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plimsoll {

// A stateful model `wants_boundaries`, and finding them renders the conversation again.
// Errors: kDoesNotFit if the prompt's text passes `most_prompt_bytes`; kBadUsage for a conversation or a schema that
// cannot be used; kBadModel for a broken template.
Result<ChatRequest> prepare_chat(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                                 const Conversation& conversation, Bytes most_prompt_bytes,
                                 bool wants_boundaries = false);

// For a prompt that is no conversation: the grammar of its schema, pattern or choices alone, of which it has one.
Result<std::shared_ptr<const Grammar>> make_answer_grammar(const Tokenizer& tokenizer,
                                                           const Conversation& conversation);

}  // namespace plimsoll
