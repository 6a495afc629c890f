#include "engine/scheduler.h"

#include <algorithm>

#include "base/search.h"

namespace plimsoll {
namespace {

constexpr uint32_t kPromisedReplyTokens = 1024;

// The pages that `context` still has to gain for the job to hold `rows`.
size_t pages_to_reach(const PageTable& context, uint32_t rows) {
  return rows > context.rows() ? context.pages_to_append(rows - context.rows()) : 0;
}

uint32_t promised_rows(const Job& job) { return std::min(job.most_rows(), job.prompt_tokens() + kPromisedReplyTokens); }

uint32_t common_tokens(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<uint32_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

// The job's last stop within `rows`, or 0.
uint32_t last_stop(const Job& job, uint32_t rows) {
  const auto after = std::ranges::upper_bound(job.stops(), rows);
  return after == job.stops().begin() ? 0 : *std::prev(after);
}

bool will_compute_prefix(const Job& running, const Job& job, uint32_t known_rows, bool stateful) {
  const uint32_t common = common_tokens(running.tokens(), job.tokens());
  if (!stateful) {
    // Waiting costs a step. Less than a page is worth that only if it leaves the job little else to compute.
    const auto half_of_rest = static_cast<uint32_t>(job.tokens().size() - known_rows) / 2;
    const uint32_t worth = std::clamp(half_of_rest, kPrefillRowsPerDecodeStep, kPageRows);
    return running.pending().size() > 1 && common >= std::max(known_rows, running.context.rows()) + worth;
  }
  const uint32_t stop = last_stop(running, common);
  return stop > running.context.rows() && stop >= known_rows + kPageRows;
}

Turn compose(std::span<Job* const> order, uint32_t rows, uint32_t prefill_rows) {
  Turn turn;
  for (Job* job : order) {
    const auto pending = static_cast<uint32_t>(job->pending().size());
    const uint32_t count =
        std::min({job->rows_to_next_stop(), rows, pending == 1 ? 1 : prefill_rows - turn.prefill_rows});
    if (count == 0) break;
    turn.jobs.push_back(job);
    turn.work.push_back({&job->context, job->pending().first(count), static_cast<int32_t>(job->context.rows()),
                         count == pending ? 1U : 0U});
    rows -= count;
    if (pending > 1) turn.prefill_rows += count;
  }
  return turn;
}

}  // namespace

Admission admit(const Jobs& jobs, const Job& job, const PageTable& known, const MemoryPool& memory, uint32_t parallel) {
  // A job that was paused gets the same promise again, so that it is not paused at once.
  const uint32_t rows = std::min(job.most_rows(), static_cast<uint32_t>(job.tokens().size()) + kPromisedReplyTokens);
  size_t pages = memory.pages().in_use() + pages_to_reach(known, rows);
  uint32_t running = 0;
  for (const Job& other : jobs) {
    if (!other.running) continue;
    if (will_compute_prefix(other, job, known.rows(), memory.pages().stateful())) return Admission::kSkip;
    pages += pages_to_reach(other.context, promised_rows(other));
    ++running;
  }
  // Alone it always fits: that was checked when it was submitted.
  return running == 0 || (running < parallel && pages <= memory.page_capacity()) ? Admission::kStart : Admission::kWait;
}

// It parts before its last token, whose logits it needs.
std::pair<Job*, uint32_t> find_parting(Jobs& jobs) {
  const Job& newest = jobs.back();
  const std::span<const Token> all_but_last = newest.tokens().first(newest.tokens().size() - 1);
  std::pair<Job*, uint32_t> best{};
  for (Job& other : jobs) {
    const uint32_t common = &other == &newest ? 0 : common_tokens(other.tokens(), all_but_last);
    if (common > std::max(best.second, other.context.rows())) best = {&other, common};
  }
  const bool pays = best.first != nullptr && best.second >= last_stop(*best.first, best.second) + kPageRows;
  return pays ? best : std::pair<Job*, uint32_t>();
}

Turn next_turn(Jobs& jobs, const MemoryPool& memory, uint32_t chunk, uint32_t most_prefill_rows) {
  std::vector<Job*> order;
  for (Job& job : jobs) {
    if (job.running) order.push_back(&job);
  }
  std::ranges::stable_sort(order, {}, [](const Job* job) { return job->pending().size(); });
  if (const auto alone = std::ranges::find(order, true, &Job::steps_alone); alone != order.end()) {
    order = {*alone};
    most_prefill_rows = chunk;
  }
  // The few tokens after a turn's start are not worth the scratch that would evict the snapshot there.
  const bool spares_snapshots = memory.pages().stateful() && !order.empty() &&
                                order.back()->pending().size() <= kPageRows &&
                                memory.can_spare(need_of(compose(order, order.size(), most_prefill_rows).work));
  const uint32_t rows = largest_that(chunk, [&](uint32_t candidate) {
    const Need need = need_of(compose(order, candidate, most_prefill_rows).work);
    return memory.can_provide(need) && (!spares_snapshots || memory.can_spare(need));
  });
  return compose(order, rows, most_prefill_rows);
}

size_t pages_owed(const Jobs& jobs, const PagePool& pool) {
  uint32_t longest = 0;
  for (const Job& job : jobs) longest = std::max(longest, job.most_rows());
  return pool.pages_for(longest);
}

}  // namespace plimsoll
