#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plimsoll/chat.h"
#include "plimsoll/sampling.h"

namespace plimsoll {

class Grammar;

constexpr uint32_t kMostTopLogprobs = 20;
constexpr uint32_t kMostBoundaries = 3;
constexpr uint32_t kMostStopTokens = 256;
constexpr uint32_t kMostLogitBiases = 1024;

struct TokenLogprob {
  Token token = 0;
  double logprob = 0;  // the model's own, before any sampling setting or grammar
};

// A token of a reply. The views last for the call that is given them.
struct ReplyToken {
  Token token = 0;
  std::string_view bytes;  // what it adds to the text: empty for a control token, and not always whole characters
  double logprob = 0;
  std::span<const TokenLogprob> top;  // the likeliest first
};

struct LogitBias {
  Token token = 0;
  float bias = 0;  // added to the logit; minus infinity bans the token
};

// Once the reasoning has taken this many tokens, `close` is written for the model.
struct ReasoningBudget {
  uint32_t tokens = 0;
  std::string open;               // the text that begins reasoning; empty if the prompt has begun it
  std::vector<std::string> ends;  // the texts with which the model ends it itself, such as the start of a call
  std::vector<Token> close;
};

struct Request {
  std::vector<Token> prompt;
  std::optional<uint32_t> max_tokens;  // left out, the reply may fill the context; 0 only reads the prompt
  Sampling sampling;
  std::vector<std::string> stop;
  bool ignore_eos = false;
  bool continues_text = false;  // the reply goes on from the prompt's own text, so a leading space is kept
  uint32_t top_logprobs = 0;    // how many of the likeliest tokens on_token is told of, up to kMostTopLogprobs
  std::shared_ptr<const Grammar> grammar;  // what the reply must keep to, if anything
  // Up to kMostBoundaries lengths of the prompt, ascending, at which later prompts are likely to part from it. A
  // stateful model can resume only where it took a snapshot, and takes one at each. Other models need none.
  std::vector<uint32_t> boundaries;
  std::vector<Token> stop_tokens;     // these end the turn as the model's own do, even with ignore_eos
  std::vector<LogitBias> logit_bias;  // applied before the penalties
  std::optional<ReasoningBudget> reasoning_budget;
  bool stops_on_control_tokens = false;  // a stop string that spells a control token ends the reply at that token

  // Given each token, the end-of-turn token too, before its text. Returning false ends the reply as a stop string does.
  std::function<bool(const ReplyToken&)> on_token;
  // Given the reply's text as it becomes final; always whole characters.
  std::function<void(std::string_view text)> on_text;
  // Called before each layer of each step, with the number of prompt tokens done. Returning false cancels.
  std::function<bool(uint32_t prompt_tokens_done)> keep_going;
  // Given each token of the prompt after the first, once and in order. Such a request computes its whole prompt.
  std::function<void(const ReplyToken&)> on_prompt_token;
};

enum class Finish : uint8_t { kEndOfTurn, kStopString, kLength, kCancelled };

struct Reply {
  std::string text;
  std::vector<Token> tokens;     // with the end-of-turn token, if one ended it
  std::vector<double> logprobs;  // the model's own, before any sampling setting
  Finish finish = Finish::kLength;
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;  // of the prompt, which were not computed again
  double prefill_seconds = 0;  // from the start of work to the first token
  double decode_seconds = 0;   // from there to the last
};

}  // namespace plimsoll
