#include "server/limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/search.h"
#include "plimsoll/chat_request.h"
#include "server/drain.h"
#include "server/json_input.h"
#include "server/prompt_history.h"

namespace plimsoll::server {
namespace {

constexpr uint32_t kMostWaiting = 32;
constexpr uint32_t kWaitingGrammars = 8;         // of those that wait, how many can surely have tools or a schema
constexpr uint32_t kSpareResponders = 4;         // which wait for the next places, and so drop those who hold one idly
constexpr uint32_t kTokensWithAllScores = 8192;  // a reply with the most top_logprobs can be at least this long
constexpr Bytes kMainStack = MiB(1);             // each model has a thread of its own, which its plan counts
constexpr Bytes kHeapPerListItem = Bytes(3 * sizeof(ChatMessage) + 64);  // while its vector grows

// One request is prepared at a time, and its JSON is freed before its prompt is rendered.
Bytes preparing_heap(const Limits& limits) {
  const Bytes conversation = limits.body * 3 + kHeapPerListItem * limits.list_items;
  return conversation + std::max(json_heap_bytes(limits.body), chat_preparing_heap_bytes(limits.prompt_text));
}

}  // namespace

Limits::Limits(uint32_t context_tokens, uint32_t parallel, bool embeds)
    : context(context_tokens),
      places(parallel + std::min(8 * parallel, kMostWaiting)),
      list_items(2048 + context / 4),
      body(std::max(KiB(256) + Bytes(24) * context, embeds ? MiB(2) : Bytes())),
      prompt_text(KiB(64) + Bytes(8) * context),
      reply(reply_heap(context, 0) +
            Bytes(sizeof(TokenLogprob)) * (kMostTopLogprobs + 1) * std::min(context, kTokensWithAllScores)),
      queue(request_heap(context, false) * places + chat_running_heap_bytes() * (parallel + kWaitingGrammars) +
            body * 2),
      replies(reply * parallel + KiB(16) * kMostChoices),
      // While scores move to their last block, the one before it is held, and a slow reader may hold a third.
      reply_reserve(reply.count() / 4 * 3) {}

HttpLimits Limits::http() const { return {.responders = places + kSpareResponders, .body = body, .bodies = body * 3}; }

Bytes Limits::request_heap(size_t prompt_tokens, bool has_grammar) {
  return KiB(40) + Bytes(sizeof(Token)) * prompt_tokens + (has_grammar ? chat_running_heap_bytes() : Bytes());
}

Bytes Limits::reply_text(uint32_t tokens) { return KiB(16) + Bytes(12) * tokens; }

// A string that doubles holds three times its text for a moment.
Bytes Limits::text_heap(Bytes text) { return text * 3; }

Bytes Limits::reply_heap(uint32_t tokens, uint32_t scores) {
  return text_heap(reply_text(tokens)) + Bytes(sizeof(TokenLogprob)) * scores * tokens;
}

uint32_t Limits::longest_reply(uint32_t prompt_tokens, uint32_t scores) const {
  return largest_that(context - prompt_tokens, [&](uint32_t tokens) { return reply_heap(tokens, scores) <= reply; });
}

Options with_server(Options options, const Limits& limits) {
  const HttpLimits http = limits.http();
  options.host_items.push_back({fmt::format("server stacks ({} requests)", limits.places),
                                http.stacks() + kPreprocessorStack + kMainStack + Log::kStack + Drain::kStack});
  options.host_heap += http.heap() + Log::kHeap + preparing_heap(limits) + limits.queue + limits.replies +
                       limits.reply_reserve + PromptHistory::heap_bytes(limits.context);
  return options;
}

}  // namespace plimsoll::server
