// Fields that every API takes, in each spelling that OpenAI, Anthropic, llama.cpp and vLLM give them.
#pragma once

#include "server/api/api.h"

namespace plimsoll::server {

// n, for the APIs that have it. It comes before read_settings().
void read_choices(const Field& body, size_t prompts, Task& task);
// stream, sampling, biases, stop tokens, and the longest reply, which is `fewest_tokens` or more.
void read_settings(const Field& body, uint32_t fewest_tokens, Task& task);
std::vector<std::string> read_stops(const Field& body);
void read_logprobs(const Field& body, Task& task);

// The schema, the pattern or the choices that the answer must keep to. False if there are none.
bool read_constraint(const Field& body, Conversation& chat);

}  // namespace plimsoll::server
