#pragma once

#include <cstdint>
#include <span>

#include "plimsoll/chat.h"
#include "plimsoll/result.h"

namespace plimsoll {

// How the next token is chosen. The penalties apply first, then the temperature, top_k, top_p and min_p.
struct Sampling {
  float temperature = 1;        // 0 takes the likeliest token
  uint32_t top_k = 0;           // keeps this many of the likeliest; 0 keeps all
  float top_p = 1;              // keeps the fewest of the likeliest that reach this probability
  float min_p = 0;              // keeps those at least this fraction as likely as the likeliest
  float repeat_penalty = 1;     // above 1, scales down the logit of a token that is in the prompt or the reply
  float presence_penalty = 0;   // taken once from the logit of a token that is in the reply
  float frequency_penalty = 0;  // taken for each time that it is
  uint64_t seed = 0;
  uint32_t stream = 0;         // tells apart replies that share a seed
  uint32_t repeat_window = 0;  // repeat_penalty looks at only this many of the latest tokens; 0 at all
};

// Refuses values that are out of range.
Status validate(const Sampling& sampling);

// The natural logarithm of the probability that the model itself gives `token`, which is within `logits`.
double log_probability(std::span<const float> logits, Token token);

}  // namespace plimsoll
