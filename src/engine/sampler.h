// From logits to the next token.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/function_ref.h"
#include "plimsoll/chat.h"
#include "plimsoll/request.h"
#include "plimsoll/result.h"
#include "plimsoll/sampling.h"

namespace plimsoll {

size_t sampler_scratch_bytes(uint32_t vocabulary);

// `history` is the prompt, of `prompt_tokens` tokens, and the reply so far. The random draw depends on the seed, the
// stream and history.size() alone. Ties go to the lower id, and a NaN counts as minus infinity. `sampling` is valid,
// `scratch` is aligned for floats, and the heap is not used.
Token sample(std::span<const float> logits, const Sampling& sampling, std::span<const Token> history,
             size_t prompt_tokens, std::span<std::byte> scratch, std::span<const LogitBias> biases = {});

// The same distribution, given that the token is `allowed`. Where the settings keep no such token, they are applied to
// the allowed tokens alone. Nothing if none is allowed. If sample() gives an allowed token, so does this, and tests
// no other.
std::optional<Token> sample_allowed(std::span<const float> logits, const Sampling& sampling,
                                    std::span<const Token> history, size_t prompt_tokens, std::span<std::byte> scratch,
                                    FunctionRef<bool(Token)> allowed, std::span<const LogitBias> biases = {});

bool all_finite(std::span<const float> logits);
// What to report if they are not.
Error not_finite();

// The log-probability of `token`, and the likeliest tokens in `top`, which has room for no more than there are.
double log_probability(std::span<const float> logits, Token token, std::span<TokenLogprob> top);

}  // namespace plimsoll
