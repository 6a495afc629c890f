// What the server admits, and the memory that follows from it.
#pragma once

#include "plimsoll/plan.h"
#include "server/http.h"

namespace plimsoll::server {

inline constexpr uint32_t kMostJsonDepth = 64;
inline constexpr size_t kLongestName = 256;    // of a model, a tool or a stop string
inline constexpr uint32_t kMostChoices = 128;  // replies to one request
inline constexpr Bytes kPreprocessorStack = MiB(1);

struct Limits {
  // A server with an embedding model takes larger bodies, since clients send it whole documents.
  Limits(uint32_t context_tokens, uint32_t parallel, bool embeds = false);

  // What a prepared request holds while it waits and runs.
  static Bytes request_heap(size_t prompt_tokens, bool has_grammar);
  static Bytes text_heap(Bytes text);
  // The text that a reply may come to, and the heap for it and for `scores` log-probabilities a token.
  static Bytes reply_text(uint32_t tokens);
  static Bytes reply_heap(uint32_t tokens, uint32_t scores);
  // The longest reply that the context and `reply` allow.
  uint32_t longest_reply(uint32_t prompt_tokens, uint32_t scores) const;
  HttpLimits http() const;

  uint32_t context;
  uint32_t places;      // requests that run or wait
  uint32_t list_items;  // messages, parts, tools and calls in one request
  Bytes body;
  Bytes prompt_text;
  Bytes reply;  // the heap that one reply may grow to

  // Budgets that all requests share.
  Bytes queue;          // prepared prompts, grammars and parsers
  Bytes replies;        // until their clients have read them; enough for all that run at once
  Bytes reply_reserve;  // more of the same, which no request can have before it starts
};

// `options` with the memory added that a server with these limits takes.
Options with_server(Options options, const Limits& limits);

}  // namespace plimsoll::server
