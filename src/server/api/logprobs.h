#pragma once

#include "server/api/api.h"

namespace plimsoll::server {

// Text, the spelling of a control token, or "bytes:\xe2\x80" for part of a character.
std::string token_name(const Vocabulary& vocabulary, Token token);

// An object for each token, with its alternatives, as chat completions and Responses list them.
void write_scored_tokens(JsonWriter& json, const ReplyContext& context, std::span<const TokenLogprob> scores);

}  // namespace plimsoll::server
