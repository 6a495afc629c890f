#include "engine/scheduler.h"

#include <algorithm>

#include "base/errors.h"
#include "engine/span.h"
#include "store/disk_cache_index.h"

namespace plimsoll {
namespace {

// The pages that `context` still has to gain to hold the job's tokens.
size_t pages_to_finish(const PageTable& context, const Job& job) {
  CHECK(context.rows() <= job.tokens().size());
  return context.pages_to_append(static_cast<uint32_t>(job.tokens().size()) - context.rows());
}

// The job's last snapshot point within `rows`, or 0.
uint32_t last_snapshot_point(const Job& job, uint32_t rows) {
  const auto after = std::ranges::upper_bound(job.snapshot_points(), rows);
  return after == job.snapshot_points().begin() ? 0 : *std::prev(after);
}

bool will_compute_prefix(const Job& running, const Job& job, uint32_t known_rows, bool stateful) {
  const uint32_t common = common_tokens(running.tokens(), job.tokens());
  if (!stateful) {
    // Waiting costs a step. Less than a page is worth that only if it leaves the job little else to compute.
    const auto half_of_rest = static_cast<uint32_t>(job.tokens().size() - known_rows) / 2;
    const uint32_t worth = std::clamp(half_of_rest, kPrefillRowsPerDecodeStep, kPageRows);
    return running.pending().size() > 1 && common >= std::max(known_rows, running.context.rows()) + worth;
  }
  const uint32_t point = last_snapshot_point(running, common);
  return point > running.context.rows() && point >= known_rows + kPageRows;
}

ScheduledStep compose(std::span<Job* const> order, uint32_t rows, uint32_t prefill_rows) {
  ScheduledStep scheduled;
  for (Job* job : order) {
    const auto pending = static_cast<uint32_t>(job->pending().size());
    const uint32_t count =
        std::min({job->rows_to_next_snapshot(), rows, pending == 1 ? 1 : prefill_rows - scheduled.prefill_rows});
    if (count == 0) continue;
    CHECK(job->can_step() && count <= pending);
    scheduled.jobs.push_back(job);
    scheduled.work.push_back({&job->context, job->pending().first(count), static_cast<int32_t>(job->context.rows()),
                              count == pending ? 1U : 0U});
    rows -= count;
    if (pending > 1) scheduled.prefill_rows += count;
  }
  CHECK(scheduled.prefill_rows <= prefill_rows);
  return scheduled;
}

Job* oldest_prompt(Jobs& jobs) {
  const auto job =
      std::ranges::find_if(jobs, [](const Job& one) { return one.can_step() && one.pending().size() > 1; });
  return job == jobs.end() ? nullptr : &*job;
}

std::vector<Job*> order_of(Jobs& jobs) {
  std::vector<Job*> order;
  for (Job& job : jobs) {
    if (job.can_step()) order.push_back(&job);
  }
  const Job* oldest = oldest_prompt(jobs);
  if (oldest != nullptr && oldest->starved) return order;
  const auto rank = [&](const Job* job) {
    return job == oldest && job->rows_owed > 0 ? 2 : 2 * job->pending().size() - 1;
  };
  std::ranges::stable_sort(order, {}, rank);
  return order;
}

}  // namespace

Admission admit(const Jobs& jobs, const Job& job, const PageTable& known, const MemoryPool& memory, uint32_t parallel) {
  CHECK(!job.running && known.can_resume());
  size_t pages = memory.pages().in_use();
  uint32_t running = 0;
  for (const Job& other : jobs) {
    if (!other.running) continue;
    if (other.id < job.id && job.reuses_prefix() &&
        will_compute_prefix(other, job, known.rows(), memory.pages().stateful())) {
      return Admission::kSkip;
    }
    pages += pages_to_finish(other.context, other);
    ++running;
  }
  // It must not be what sends dense weights to the disk. Once they stream, it shares their reading.
  const size_t beside_dense = memory.page_capacity(memory.dense_beyond_floor());
  const size_t capacity = pages <= beside_dense ? beside_dense : memory.page_capacity();
  pages += pages_to_finish(known, job);
  // Alone it always fits: that was checked when it was submitted.
  return running == 0 || (running < parallel && pages <= capacity) ? Admission::kStart : Admission::kWait;
}

// It branches off before its last token, whose logits it needs.
std::pair<Job*, uint32_t> find_branch_point(Jobs& jobs) {
  const Job& newest = jobs.back();
  const std::span<const Token> all_but_last = newest.tokens().first(newest.tokens().size() - 1);
  std::pair<Job*, uint32_t> best{};
  for (Job& other : jobs) {
    const uint32_t common = &other == &newest ? 0 : common_tokens(other.tokens(), all_but_last);
    if (common > std::max(best.second, other.context.rows())) best = {&other, common};
  }
  const bool pays = best.first != nullptr && best.second >= last_snapshot_point(*best.first, best.second) + kPageRows;
  return pays ? best : std::pair<Job*, uint32_t>();
}

ScheduledStep schedule_step(Jobs& jobs, const MemoryPool& memory, StepLimits limits) {
  std::vector<Job*> order = order_of(jobs);
  std::erase_if(order, [&](const Job* job) { return job->pending().size() > limits.longest_prompt; });
  if (const auto alone = std::ranges::find(order, true, &Job::steps_alone); alone != order.end()) {
    order = {*alone};
    limits.prefill_rows = limits.rows;
  }
  const auto need_for = [&](uint32_t rows) { return need_of(compose(order, rows, limits.prefill_rows).work); };
  // The few tokens after a turn's start are not worth the scratch that would evict the snapshot there.
  const bool spares_snapshots =
      memory.pages().stateful() &&
      std::ranges::all_of(order, [](const Job* job) { return job->pending().size() <= kPageRows; }) &&
      memory.can_spare(need_for(static_cast<uint32_t>(order.size())));
  const uint32_t rows = most_step_rows(memory, limits.rows, need_for, [&](const MemoryNeed& need) {
    return memory.can_provide({need.rows, need.pages + limits.kept_pages}) &&
           (!spares_snapshots || memory.can_spare(need));
  });
  return compose(order, rows, limits.prefill_rows);
}

void record_step(Jobs& jobs, const ScheduledStep& scheduled, StepLimits limits) {
  Job* oldest = oldest_prompt(jobs);
  if (oldest == nullptr || limits.prefill_rows == 0 || scheduled.jobs.empty()) return;
  const auto place = std::ranges::find(scheduled.jobs, oldest);
  const auto own = static_cast<uint32_t>(
      place == scheduled.jobs.end() ? 0 : scheduled.work[place - scheduled.jobs.begin()].tokens.size());
  const uint32_t owed = oldest->rows_owed + (scheduled.prefill_rows - own);
  oldest->rows_owed = owed - std::min(owed, own);
  oldest->starved = scheduled.prefill_rows == 0;
}

size_t pages_owed(const Jobs& jobs, const PagePool& pool) {
  uint32_t longest = 0;
  for (const Job& job : jobs) longest = std::max(longest, job.promised_rows());
  return pool.pages_for(longest);
}

}  // namespace plimsoll
