// The prompts of a problem. They are rendered and tokenized once, and the tails are spliced in as tokens, so the
// length of the longest is known exactly before anything runs.
#pragma once

#include "plimsoll/conversation.h"
#include "plimsoll/reason.h"
#include "plimsoll/reply_parser.h"

namespace plimsoll {

struct Problem::Parts {
  Model model;
  ReasonSettings settings;
  ReplyParser parser;                      // unused: each reading takes a copy
  std::vector<Token> bare;                 // round 0's prompt
  std::vector<Token> opening;              // of an aggregation prompt, up to its first tail
  std::vector<std::vector<Token>> labels;  // before each further tail
  std::vector<Token> closing;
};

// Problem::prepare() for any conversation without tools or a schema. kDoesNotFit if a prompt's text passes the bound.
Result<Problem> prepare_problem(const Model& model, Conversation conversation, const ReasonSettings& settings,
                                std::optional<Bytes> most_prompt_bytes = {});

// The last tail_tokens of a trace, with nothing that a prompt's plain text could not yield.
std::vector<Token> tail_of(const Problem& problem, const Trace& trace);

// The prompt that shows the tails of those of `round` that are `chosen`.
std::vector<Token> aggregation_prompt(const Problem& problem, std::span<const Trace> round,
                                      std::span<const uint32_t> chosen);

// The heap that the prompts hold.
Bytes heap_bytes(const Problem& problem);

}  // namespace plimsoll
