#include "server/limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "base/search.h"
#include "plimsoll/chat_request.h"
#include "server/drain.h"
#include "server/json_input.h"
#include "server/prompt_history.h"

namespace plimsoll::server {
namespace {

constexpr uint32_t kMostWaiting = 32;
constexpr uint32_t kWaitingGrammars = 8;  // of those that wait, how many can surely have tools or a schema
constexpr uint32_t kSpareResponders = 4;  // for refusals and counting tokens, when all places are taken
constexpr uint32_t kShortestContext = 256;
constexpr uint32_t kTokensWithAllScores = 8192;  // a reply with the most top_logprobs can be at least this long
constexpr Bytes kHeapPerListItem = Bytes(3 * sizeof(ChatMessage) + 64);  // while its vector grows

// One request is prepared at a time, and its JSON is freed before its prompt is rendered.
Bytes preparing_heap(const Limits& limits) {
  const Bytes conversation = limits.body * 3 + kHeapPerListItem * limits.list_items;
  return conversation + std::max(json_heap_bytes(limits.body), chat_preparing_heap_bytes(limits.prompt_text));
}

Options with_server(Options options, uint32_t context) {
  const Limits limits(context, options.parallel);
  options.context = context;
  const HttpLimits http = limits.http();
  options.host_items.push_back({fmt::format("server stacks ({} requests)", limits.places),
                                http.stacks() + kPreprocessorStack + Log::kStack + Drain::kStack});
  options.host_heap += http.heap() + Log::kHeap + preparing_heap(limits) + limits.queue + limits.replies +
                       limits.reply_reserve + PromptHistory::heap_bytes(context);
  return options;
}

}  // namespace

Limits::Limits(uint32_t context_tokens, uint32_t parallel)
    : context(context_tokens),
      places(parallel + std::min(8 * parallel, kMostWaiting)),
      list_items(2048 + context / 4),
      body(KiB(256) + Bytes(24) * context),
      prompt_text(KiB(64) + Bytes(8) * context),
      reply(reply_heap(context, 0) +
            Bytes(sizeof(TokenLogprob)) * (kMostTopLogprobs + 1) * std::min(context, kTokensWithAllScores)),
      queue(request_heap(context, false) * places + chat_running_heap_bytes() * (parallel + kWaitingGrammars) +
            body * 2),
      replies(reply * parallel),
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

Result<Options> serving_options(Options options, FunctionRef<Result<Plan>(const Options&)> plan_for) {
  TRY_ASSIGN(const Plan alone, plan_for(options));
  options.memory = alone.limit;  // what is free changes from moment to moment
  const uint32_t longest = *alone.options.context;
  if (options.context) return with_server(options, longest);
  const uint32_t shortest = std::min(longest, kShortestContext);
  TRY_ASSIGN(const Plan least, plan_for(with_server(options, shortest)));
  // The reserves for a longer context must not be what sends dense weights to the disk.
  const uint32_t fitting = largest_that(longest, [&](uint32_t context) {
    const Result<Plan> plan = plan_for(with_server(options, context));
    return plan.ok() && plan->fits() && (plan->dense_memory <= plan->limit || least.dense_memory > least.limit);
  });
  return with_server(options, std::max(fitting, shortest));
}

}  // namespace plimsoll::server
