// Feeding the caller's own sequences.
#include <algorithm>

#include "engine/engine_parts.h"
#include "engine/sampler.h"
#include "engine/span.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

Status check_feeds(const Engine::Parts& engine, std::span<const Feed> feeds) {
  for (const Feed& feed : feeds) {
    const Sequence::Parts& sequence = feed.sequence.parts();
    if (&sequence.engine != &engine) return bad_usage("a sequence belongs to another engine");
    if (std::ranges::count_if(feeds, [&](const Feed& other) { return &other.sequence == &feed.sequence; }) > 1) {
      return bad_usage("a sequence appears twice in one batch; join its tokens");
    }
    if (sequence.context.rows() + feed.tokens.size() > engine.runner->context()) {
      return does_not_fit("a sequence of {} tokens cannot take {} more: the context is {} tokens",
                          sequence.context.rows(), feed.tokens.size(), engine.runner->context());
    }
    TRY(engine.runner->check_tokens(feed.tokens));
  }
  return {};
}

struct Chunk {
  std::vector<Work> work;
  std::vector<size_t> feeds;  // one for each work item
};

// The next `rows` rows, given how many tokens of each feed are done.
Chunk next_chunk(std::span<const Feed> feeds, std::span<const uint32_t> done, uint32_t rows) {
  Chunk chunk;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const uint32_t left = static_cast<uint32_t>(feeds[i].tokens.size()) - done[i], count = std::min(left, rows);
    if (count == 0) continue;
    Sequence::Parts& sequence = feeds[i].sequence.parts();
    const uint32_t later = left - count, wanted = feeds[i].logit_tokens;
    chunk.work.push_back({&sequence.context, feeds[i].tokens.subspan(done[i], count),
                          sequence.next_position + static_cast<int32_t>(done[i]),
                          wanted > later ? std::min(count, wanted - later) : 0});
    chunk.feeds.push_back(i);
    rows -= count;
  }
  return chunk;
}

Status run_span(Runner& runner, std::span<const Work> work, uint32_t chunk, StepProgress progress, LogitSink sink) {
  TRY_ASSIGN(const std::unique_ptr<Span> span, Span::begin(runner, work, chunk));
  return span->advance(Bytes(), progress, [] { return false; }, sink);
}

}  // namespace

Status run_chunks(Runner& runner, std::span<const Feed> feeds, StepProgress progress,
                  const Engine::LogitsHandler& on_logits) {
  std::vector<uint32_t> done(feeds.size());
  while (!next_chunk(feeds, done, 1).work.empty()) {
    const MemoryPool& memory = runner.memory();
    const auto need_of_rows = [&](uint32_t rows) { return need_of(next_chunk(feeds, done, rows).work); };
    const std::optional<SpanShape> span = choose_span(runner, need_of_rows(UINT32_MAX).rows, need_of_rows);
    const uint32_t rows = span ? span->rows
                               : most_step_rows(memory, runner.chunk(), need_of_rows,
                                                [&](const MemoryNeed& need) { return memory.can_provide(need); });
    const Chunk chunk = next_chunk(feeds, done, runner.spec().bidirectional ? UINT32_MAX : std::max(rows, 1U));
    bool finite = true;
    const auto sink = [&](size_t item, uint32_t token, std::span<const float> logits) {
      finite = finite && all_finite(logits);
      if (finite && on_logits) on_logits(chunk.feeds[item], done[chunk.feeds[item]] + token, logits);
    };
    TRY(span ? run_span(runner, chunk.work, span->chunk, progress, sink)
             : runner.run(chunk.work, Bytes(), progress, sink));
    if (!finite) return not_finite();
    for (size_t item = 0; item < chunk.work.size(); ++item) {
      done[chunk.feeds[item]] += static_cast<uint32_t>(chunk.work[item].tokens.size());
    }
  }
  return {};
}

namespace {

// A token for each sequence can be tentative, which spares copying their states. Nothing if it cannot.
std::optional<Status> run_tentatively(Engine::Parts& engine, std::span<const Feed> feeds,
                                      const Engine::LogitsHandler& on_logits) {
  Runner& runner = *engine.runner;
  const auto decodes = [](const Feed& feed) {
    return feed.tokens.size() == 1 && feed.logit_tokens > 0 && feed.sequence.tokens() > 0;
  };
  if (!runner.memory().pages().stateful() || feeds.empty() || feeds.size() > runner.chunk() ||
      !std::ranges::all_of(feeds, decodes))
    return {};
  Chunk chunk = next_chunk(feeds, std::vector<uint32_t>(feeds.size()), UINT32_MAX);
  uint32_t kept = 0, finite = 0;
  for (Work& work : chunk.work) work.kept = &kept;
  const MemoryNeed need = need_of(chunk.work);
  if (!runner.memory().can_afford(need) || !check_room_for_caller(engine, need.pages).ok()) return {};
  const auto sink = [&](size_t feed, uint32_t token, std::span<const float> logits) {
    if (feed != finite || !all_finite(logits)) return;
    if (on_logits) on_logits(feed, token, logits);
    if (++finite == feeds.size()) kept = 1;
  };
  const Status status = runner.run(chunk.work, Bytes(), [](float) { return true; }, sink);
  return status.ok() && kept == 0 ? not_finite() : status;
}

Status run_with_checkpoints(Engine::Parts& engine, std::span<const Feed> feeds,
                            const Engine::LogitsHandler& on_logits) {
  std::vector<PageTable::Checkpoint> checkpoints;
  size_t pages = 0;
  for (const Feed& feed : feeds) {
    const PageTable& context = feed.sequence.parts().context;
    checkpoints.push_back(context.checkpoint());
    pages += context.pages_to_append(static_cast<uint32_t>(feed.tokens.size()));
  }
  TRY(check_room_for_caller(engine, pages));
  Status status = run_chunks(*engine.runner, feeds, [](float) { return true; }, on_logits);
  for (size_t i = 0; i < feeds.size() && !status.ok(); ++i)
    feeds[i].sequence.parts().context.roll_back(std::move(checkpoints[i]));
  return status;
}

}  // namespace

Status check_room_for_caller(Engine::Parts& engine, size_t pages) {
  const MemoryPool& memory = engine.runner->memory();
  if (!memory.can_provide({.pages = pages})) engine.batcher.drop_span();
  const PagePool& pool = memory.pages();
  const size_t taken = std::max(pool.in_use(), pool.held_by(Holder::kCaller) + pages_owed(engine.batcher.jobs(), pool));
  if (taken + pages <= memory.page_capacity()) return {};
  return does_not_fit(
      "this needs {} more pages of context, and {} of {} are taken; clear a sequence, or raise {} or {}", pages, taken,
      memory.page_capacity(), name_of(Setting::kMemory), name_of(Setting::kParallel));
}

Status Engine::evaluate(std::span<const Feed> feeds, const LogitsHandler& on_logits) {
  if (plan().embeds) return only_embeds();
  TRY(check_feeds(*parts_, feeds));
  const std::optional<Status> tried = run_tentatively(*parts_, feeds, on_logits);
  TRY(tried ? *tried : run_with_checkpoints(*parts_, feeds, on_logits));
  for (const Feed& feed : feeds) feed.sequence.parts().next_position += static_cast<int32_t>(feed.tokens.size());
  return {};
}

}  // namespace plimsoll
