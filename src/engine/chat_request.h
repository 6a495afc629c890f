// From a conversation to a request for the engine. It needs no engine, and runs on any thread.
#pragma once

#include "plimsoll/model.h"
#include "text/chat/chat.h"

namespace plimsoll {

// With the model's own tokenizer and template.
Result<ChatRequest> prepare_chat(const Vocabulary& vocabulary, const Conversation& conversation,
                                 Bytes most_prompt_bytes, bool wants_boundaries = false);

// Such a model wants boundaries.
bool is_stateful(const Model& model);

}  // namespace plimsoll
