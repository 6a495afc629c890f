// The half of the batcher that chooses a step, runs it and commits it.
#include <algorithm>

#include "base/errors.h"
#include "base/stopwatch.h"
#include "engine/batcher.h"

namespace plimsoll {

void Batcher::take_step() {
  const bool is_spans_turn = span_ && span_->others_seconds > turn_seconds_;
  ScheduledStep scheduled = is_spans_turn ? ScheduledStep() : choose_step();
  in_forward_step_ = true;
  if (span_ ? scheduled.jobs.empty() : begin_span(scheduled)) {
    advance_span();
  } else if (!scheduled.jobs.empty()) {
    const Stopwatch stopwatch;
    run(scheduled);
    if (span_) span_->others_seconds += stopwatch.seconds();
  } else if (disk_tier_ && running() > 0) {
    disk_tier_->pause();
  }
  in_forward_step_ = false;
}

// Requests wait for these to be free, as long as the disk keeps up. After that, the saves give way.
size_t Batcher::pages_being_saved() const {
  return disk_tier_ && disk_tier_->saves().will_finish_soon() ? runner_.memory().pages().only_for_disk() : 0;
}

// A new request would miss a whole chunk for the moment that its lookup takes. Those that come meanwhile are not waited
// for, or a stream of them would hold the prompts back for ever.
bool Batcher::awaits_lookup() {
  const RequestId last = last_awaited_.value_or(RequestId{submitted_});
  const bool awaits =
      std::ranges::any_of(jobs_, [&](const Job& job) { return job.id <= last && job.fetch && job.fetch->is_fresh(); });
  last_awaited_ = awaits ? std::optional(last) : std::nullopt;
  return awaits;
}

// Prompts and replies share the machine about equally: a long chunk is followed by steps that only decode.
ScheduledStep Batcher::choose_step() {
  const auto any = [&](auto is) { return std::ranges::any_of(jobs_, is); };
  const bool owes_decoding =
      decode_steps_owed_ > 0 && any([](const Job& job) { return job.can_step() && job.pending().size() == 1; });
  const bool yields = owes_decoding || awaits_lookup();
  StepLimits limits{runner_.chunk(), yields ? 0 : runner_.chunk()};
  if (span_) limits.longest_prompt = runner_.chunk();  // the others wait for a span of their own
  const auto wants_rows = [&](const Job& job) {
    return job.can_step() && !job.ended() && job.pending().size() <= (yields ? 1 : limits.longest_prompt);
  };
  ScheduledStep scheduled;
  while (any(wants_rows)) {
    limits.kept_pages = pages_being_saved();
    scheduled = schedule_step(jobs_, runner_.memory(), limits);
    if (!scheduled.jobs.empty() || span_ || (disk_tier_ && disk_tier_->saves().will_finish_soon())) break;
    preempt();
  }
  record_step(jobs_, scheduled, limits);
  const bool prompt_remains =
      std::ranges::any_of(scheduled.work, [](const Work& work) { return work.logit_rows == 0; });
  if (scheduled.prefill_rows > 0) {
    decode_steps_owed_ = prompt_remains ? scheduled.prefill_rows / kPrefillRowsPerDecodeStep : 0;
  } else if (decode_steps_owed_ > 0) {
    --decode_steps_owed_;
  }
  return scheduled;
}

// Pauses the youngest job. One that runs alone can lack only copies of what the caches share, or the pages that the
// caller's sequences have taken from a reply without a stated length.
void Batcher::preempt() {
  Job& youngest = *std::find_if(jobs_.rbegin(), jobs_.rend(), [](const Job& job) { return job.running; });
  if (running() > 1) {
    release(youngest);
    ++pauses_;
  } else if (!runner_.memory().prefixes().evict_one()) {
    CHECK(youngest.has_replied() && runner_.memory().pages().held_by(Holder::kCaller) > 0);
    youngest.run_out_of_context();
  }
}

// Keeps the logits that end a prompt, where there is room, so that repeating the prompt computes nothing.
Bytes Batcher::reserve_prompt_logits(const ScheduledStep& scheduled, MemoryNeed need) {
  MemoryPool& memory = runner_.memory();
  for (size_t i = 0; i < scheduled.jobs.size(); ++i) {
    Job& job = *scheduled.jobs[i];
    const Work& work = scheduled.work[i];
    if (job.has_replied() || static_cast<size_t>(work.first_position) + work.tokens.size() < job.tokens().size())
      continue;
    if (!disk_tier_ && !memory.prefixes().admits(job.prompt_tokens(), logits_bytes())) continue;
    if (!memory.can_provide({need.rows, need.pages + pages_being_saved(), need.other + logits_bytes()})) break;
    // Nothing of it is resident until the step, which makes the room, writes to it.
    Result<Mapping> mapping = Mapping::create(logits_bytes());
    if (!mapping.ok()) break;
    job.prompt_logits = {*std::move(mapping), job.prompt_tokens()};
    need.other += logits_bytes();
  }
  return need.other;
}

// What it takes to abandon the step; empty if it has to be finished. For a stateful model that is a copy of each
// state, which only a long step is worth, and only out of spare room.
std::vector<PageTable::Checkpoint> Batcher::take_checkpoints(const ScheduledStep& scheduled, Bytes other) {
  const MemoryPool& memory = runner_.memory();
  std::vector<PageTable::Checkpoint> checkpoints;
  if (memory.pages().stateful() && scheduled.prefill_rows <= kPrefillRowsPerDecodeStep) return checkpoints;
  checkpoints.reserve(scheduled.jobs.size());
  const size_t pages_without = need_of(scheduled.work).pages;
  for (const Job* job : scheduled.jobs) checkpoints.push_back(job->context.checkpoint());
  const MemoryNeed need = need_of(scheduled.work, other);
  if (need.pages > pages_without && !(memory.can_provide(need) && memory.can_spare(need))) checkpoints.clear();
  return checkpoints;
}

// Fills in what the scheduler does not know of.
void Batcher::complete(ScheduledStep& scheduled) const {
  for (size_t i = 0; i < scheduled.jobs.size(); ++i) {
    Work& work = scheduled.work[i];
    Job& job = *scheduled.jobs[i];
    job.draft_state.resize(runner_.spec().draft_state_size());
    work.draft_state = job.draft_state;
    if (!job.reuses_prefix()) work.logit_rows = static_cast<uint32_t>(work.tokens.size());
  }
}

void Batcher::take_logits(const ScheduledStep& scheduled, size_t item, uint32_t row, std::span<const float> logits) {
  Job& job = *scheduled.jobs[item];
  if (scheduled.work[item].kept != nullptr)
    return speculator_.verify(item, job, row, logits, sampling_scratch_.bytes());
  const uint32_t next = static_cast<uint32_t>(scheduled.work[item].first_position) + row + 1;
  if (next < job.tokens().size()) return job.score_prompt(next, logits, runner_.tokenizer());
  if (job.prompt_logits.present()) std::ranges::copy(logits, job.prompt_logits.data());
  job.choose(logits, sampling_scratch_.bytes());
}

void Batcher::run(ScheduledStep& scheduled) {
  complete(scheduled);
  const Bytes for_logits = reserve_prompt_logits(scheduled, need_of(scheduled.work));
  speculator_.add_drafts(scheduled,
                         pages_being_saved() + divide_up(for_logits.count(), runner_.layout().page_bytes().count()),
                         sampling_scratch_.bytes());
  std::vector<PageTable::Checkpoint> checkpoints = take_checkpoints(scheduled, for_logits);
  // The step is abandoned once most of its rows are for cancelled jobs; the others then take it again.
  const uint32_t rows = need_of(scheduled.work).rows;
  const auto progress = [&](float done) {
    uint32_t wasted = 0;
    for (size_t i = 0; i < scheduled.jobs.size(); ++i) {
      const auto count = static_cast<uint32_t>(scheduled.work[i].tokens.size());
      const auto counted = static_cast<uint32_t>(done * static_cast<float>(count));
      if (!scheduled.jobs[i]->poll(scheduled.jobs[i]->context.rows() - count + counted)) wasted += count;
    }
    return checkpoints.empty() || 2 * wasted <= rows;
  };
  const auto sink = [&](size_t i, uint32_t row, std::span<const float> logits) {
    take_logits(scheduled, i, row, logits);
  };
  const Status status = runner_.run(scheduled.work, for_logits, progress, sink);
  speculator_.finish(status.ok());
  for (size_t i = 0; i < checkpoints.size() && !status.ok(); ++i) {
    scheduled.jobs[i]->context.roll_back(std::move(checkpoints[i]));
  }
  checkpoints.clear();
  commit(scheduled, status);
}

// In place of a step that would leave a prompt unfinished. The last few tokens of a turn are not worth the memory.
bool Batcher::begin_span(const ScheduledStep& scheduled) {
  constexpr size_t kPagesForEachReply = 4;
  size_t item = 0;
  while (item < scheduled.jobs.size() &&
         scheduled.work[item].tokens.size() == scheduled.jobs[item]->rows_to_next_snapshot())
    ++item;
  if (item == scheduled.jobs.size()) return false;
  Job& job = *scheduled.jobs[item];
  if (runner_.memory().pages().stateful() && job.pending().size() <= kPageRows) return false;

  auto begun = std::make_unique<PromptSpan>(job.context.share(job.context.rows(), Holder::kRequest));
  const size_t kept_pages = pages_being_saved() + kPagesForEachReply * (running() - 1);
  const std::optional<SpanShape> shape = choose_span(runner_, job.rows_to_next_snapshot(), [&](uint32_t rows) {
    return MemoryNeed{rows, begun->context.pages_to_append(rows) + kept_pages};
  });
  if (!shape) return false;
  begun->scheduled = {{&job},
                      {{&begun->context, job.pending().first(shape->rows), static_cast<int32_t>(job.context.rows()),
                        shape->rows == job.pending().size() ? 1U : 0U}}};
  complete(begun->scheduled);
  Result<std::unique_ptr<Span>> span = Span::begin(runner_, begun->scheduled.work, shape->chunk);
  if (!span.ok()) return false;
  begun->span = *std::move(span);
  span_ = std::move(begun);
  job.span_progress = 0;
  return true;
}

void Batcher::advance_span() {
  const ScheduledStep scheduled = span_->scheduled;
  Job& job = *scheduled.jobs[0];
  const auto progress = [&](float done) {
    job.span_progress = static_cast<uint32_t>(done * static_cast<float>(scheduled.work[0].tokens.size()));
    return job.poll(job.context.rows() + *job.span_progress);
  };
  const Stopwatch stopwatch;
  const Status status = span_->span->advance(
      reserve_prompt_logits(scheduled, {}), progress, [&] { return stopwatch.seconds() >= turn_seconds_; },
      [&](size_t item, uint32_t row, std::span<const float> logits) { take_logits(scheduled, item, row, logits); });
  if (status.ok() && !span_->span->finished()) {
    job.prompt_logits = {};
    span_->others_seconds = 0;
    return;
  }
  if (status.ok()) job.context = std::move(span_->context);
  drop_span();
  commit(scheduled, status);
}

void Batcher::drop_span() {
  if (span_) span_->scheduled.jobs[0]->span_progress.reset();
  span_.reset();
}

void Batcher::commit(const ScheduledStep& scheduled, const Status& status) {
  for (size_t i = 0; i < scheduled.jobs.size(); ++i) {
    Job& job = *scheduled.jobs[i];
    SavedLogits logits = std::exchange(job.prompt_logits, {});
    if (!status.ok()) job.forget_choice();
    if (status.ok()) {
      advance(job, std::move(logits));
    } else if (status.error().kind != ErrorKind::kCancelled && scheduled.jobs.size() == 1) {
      job.fail(status.error());
    } else if (status.error().kind != ErrorKind::kCancelled) {
      job.alone_until = job.context.rows() + static_cast<uint32_t>(scheduled.work[i].tokens.size());
      if (!job.context.can_resume()) release(job);  // it starts again from its last snapshot
    }
  }
}

void Batcher::advance(Job& job, SavedLogits logits) {
  CHECK(job.context.can_resume() && job.context.rows() <= job.tokens().size());
  const bool ends_prompt = job.has_chosen() && !job.has_replied();
  job.take_token(runner_.tokenizer());
  if (job.is_poisoned() || (!ends_prompt && !job.is_at_snapshot_point())) return;
  if (disk_tier_) disk_tier_->saves().add(job.context, DiskSaves::LastPage::kLeftOut, logits, {});
  runner_.memory().prefixes().insert(job.context, std::move(logits), job.boundaries());
}

}  // namespace plimsoll
