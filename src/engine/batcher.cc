#include "engine/batcher.h"

#include <algorithm>
#include <limits>

#include "base/errors.h"
#include "base/search.h"
#include "engine/default_sampling.h"
#include "engine/sampler.h"
#include "plan/planner.h"

namespace plimsoll {

Status check_request(const Plan& plan, const Request& request) {
  if (request.prompt.empty()) return bad_usage("the prompt is empty");
  if (request.stop_tokens.size() > kMostStopTokens)
    return bad_usage("there may be up to {} stop tokens", kMostStopTokens);
  if (request.logit_bias.size() > kMostLogitBiases)
    return bad_usage("logit_bias may name up to {} tokens", kMostLogitBiases);
  for (const auto [token, bias] : request.logit_bias) {
    if (!(bias <= std::numeric_limits<float>::max()))
      return bad_usage("the logit_bias of token {} is {}; give a number", token, bias);
  }
  if (std::ranges::any_of(request.stop, &std::string::empty)) return bad_usage("a stop string is empty");
  if (request.top_logprobs > kMostTopLogprobs) return bad_usage("top_logprobs must be at most {}", kMostTopLogprobs);
  const std::vector<uint32_t>& boundaries = request.boundaries;
  if (boundaries.size() > kMostBoundaries ||
      std::ranges::adjacent_find(boundaries, std::greater_equal()) != boundaries.end() ||
      (!boundaries.empty() && (boundaries.front() == 0 || boundaries.back() > request.prompt.size()))) {
    return bad_usage("there may be up to {} boundaries, ascending from 1 to the prompt's {} tokens", kMostBoundaries,
                     request.prompt.size());
  }
  TRY(validate(request.sampling));
  return check_context(plan, request.prompt.size(), request.max_tokens);
}

Batcher::Batcher(Runner& runner, Mapping sampling_scratch, std::unique_ptr<DiskTier> disk_tier)
    : runner_(runner),
      speculator_(runner),
      sampling_scratch_(std::move(sampling_scratch)),
      disk_tier_(std::move(disk_tier)) {
  if (disk_tier_)
    runner.memory().prefixes().set_last_resort([&saves = disk_tier_->saves()] { return saves.drop_one(); });
}

Batcher::~Batcher() {
  if (!disk_tier_) return;
  check_rows();
  for (Job& job : jobs_) release(job);
  runner_.memory().prefixes().set_last_resort({});
}

Result<RequestId> Batcher::submit(Request request, Job::Done on_done) {
  TRY(runner_.model().check_unchanged());
  TRY(check_request(runner_.plan(), request));
  TRY(runner_.check_tokens(request.prompt));
  TRY(runner_.check_tokens(request.stop_tokens));
  for (const LogitBias& bias : request.logit_bias) TRY(runner_.check_tokens({&bias.token, 1}));
  if (request.reasoning_budget) TRY(runner_.check_tokens(request.reasoning_budget->close));
  add_suppressed_tokens(runner_.model().parts().catalogue.metadata, runner_.spec().vocabulary, request.logit_bias);

  const auto prompt_tokens = static_cast<uint32_t>(request.prompt.size());
  const uint32_t max_tokens = request.max_tokens.value_or(runner_.context() - prompt_tokens);
  MemoryPool& memory = runner_.memory();
  const size_t free_pages = memory.page_capacity() - memory.pages().held_by(Holder::kCaller);
  const uint32_t promised = request.max_tokens.value_or(1);
  if (memory.pages().pages_for(prompt_tokens + std::max(promised, 1U) - 1) > free_pages) {
    const uint32_t left =
        largest_that(runner_.context(), [&](uint32_t rows) { return memory.pages().pages_for(rows) <= free_pages; });
    return does_not_fit("the request needs {} tokens of context, and the caller's sequences leave {}; clear one",
                        prompt_tokens + promised, left);
  }
  const Options& options = runner_.plan().options;
  if (jobs_.size() >= options.parallel + queue_capacity(options)) {
    return Error{ErrorKind::kBusy, "the queue of requests is full; try again when one has finished"};
  }
  jobs_.emplace_back(RequestId{++submitted_}, std::move(request), max_tokens, std::move(on_done), memory.pages());
  if (memory.pages().stateful()) {
    if (const auto [earlier, rows] = find_branch_point(jobs_); earlier != nullptr) earlier->add_snapshot_point(rows);
  }
  return jobs_.back().id;
}

bool Batcher::step() {
  if (disk_tier_) disk_tier_->collect(on_warning_);
  if (jobs_.empty()) return false;
  check_rows();
  for (Job& job : jobs_) job.poll(job.context.rows());
  deliver_ended_jobs();
  start_waiting_jobs();
  advance_fetches();
  deliver_ended_jobs();
  ScheduledStep scheduled = choose_step();
  in_forward_step_ = true;
  if (drafts_in(scheduled)) {
    speculator_.decode(*scheduled.jobs[0], sampling_scratch_.bytes());
  } else if (!scheduled.jobs.empty()) {
    run(scheduled);
  } else if (disk_tier_ && running() > 0) {
    disk_tier_->pause();
  }
  in_forward_step_ = false;
  if (std::ranges::any_of(jobs_, &Job::ended)) check_rows();
  deliver_ended_jobs();
  return true;
}

void Batcher::cancel(RequestId id) {
  if (const auto job = std::ranges::find(jobs_, id, &Job::id); job != jobs_.end()) job->cancel();
  check_rows();
  deliver_ended_jobs();
}

void Batcher::flush() {
  if (!disk_tier_) return;
  disk_tier_->saves().flush();
  disk_tier_->collect(on_warning_);
}

void Batcher::abandon() {
  on_warning_ = {};
  check_rows();
  for (Job& job : jobs_) release(job);
  jobs_.clear();
  flush();
}

// Drops the rows that cannot be trusted: all once the model has changed, and those of a step that an exception ended.
void Batcher::check_rows() {
  const Status unchanged = runner_.model().check_unchanged();
  if (!std::exchange(in_forward_step_, false) && unchanged.ok()) return;
  if (disk_tier_ && !unchanged.ok()) disk_tier_->saves().drop_all();
  for (Job& job : jobs_) {
    job.context.truncate(0);
    job.forget_choice();
    job.prompt_logits = {};
    release(job);
    if (!unchanged.ok() && !job.ended()) job.fail(unchanged.error());
  }
}

uint32_t Batcher::running() const { return static_cast<uint32_t>(std::ranges::count(jobs_, true, &Job::running)); }

// All hits are restored and pinned before room is made for the misses, so that none is evicted by its batch-mates.
void Batcher::start_waiting_jobs() {
  MemoryPool& memory = runner_.memory();
  PrefixCache& prefixes = memory.prefixes();
  uint32_t snapshots = 0;
  Bytes snapshot_bytes;
  for (Job& job : jobs_) {
    if (job.running) continue;
    if (running() == runner_.plan().options.parallel) break;
    PrefixCache::Hit hit = find_known_rows(job);
    const Admission admission = admit(jobs_, job, hit.context, memory, runner_.plan().options.parallel);
    if (admission == Admission::kWait) break;
    if (admission == Admission::kSkip) continue;
    const bool found_logits = hit.logits != nullptr;
    job.start_clock();
    if (disk_tier_ && !found_logits && job.reuses_prefix()) {
      job.fetch = disk_tier_->fetch(job.tokens());
      job.running = true;
      job.context = std::move(hit.context);
    } else {
      start(job, std::move(hit.context), hit.logits);
    }
    if (!found_logits && prefixes.admits(job.prompt_tokens(), logits_bytes())) {
      const size_t new_pages = job.context.pages_to_append(static_cast<uint32_t>(job.pending().size()));
      snapshot_bytes += memory.pages().page_bytes() * new_pages + logits_bytes();
      ++snapshots;
    }
  }
  CHECK(running() <= runner_.plan().options.parallel);
  if (snapshots > 0) prefixes.reserve(snapshots, snapshot_bytes);
  prefixes.unpin();
}

// From the prefix cache, or from a running job that is further on.
PrefixCache::Hit Batcher::find_known_rows(const Job& job) {
  if (!job.reuses_prefix()) return {PageTable(runner_.memory().pages(), Holder::kRequest)};
  PrefixCache::Hit hit = runner_.memory().prefixes().restore(job.tokens());
  const auto all_but_last = job.tokens().first(job.tokens().size() - 1);
  for (const Job& other : jobs_) {
    const uint32_t rows = other.context.common_rows(all_but_last);
    if (rows <= hit.context.rows()) continue;
    if (PageTable shared = other.context.share(rows, Holder::kRequest); shared.can_resume()) hit = {std::move(shared)};
  }
  return hit;
}

// With the logits that follow all its tokens, it takes its next token at once.
void Batcher::start(Job& job, PageTable known, const float* logits) {
  job.start(std::move(known));
  if (logits == nullptr) return;
  job.choose({logits, runner_.spec().vocabulary}, sampling_scratch_.bytes());
  job.take_token(runner_.tokenizer());
}

void Batcher::advance_fetches() {
  MemoryPool& memory = runner_.memory();
  for (Job& job : jobs_) {
    if (!job.fetch || !job.fetch->advance(job.context, memory)) continue;
    SavedLogits logits = std::exchange(job.fetch, nullptr)->take_logits();
    start(job, std::move(job.context), logits.present() ? logits.data() : nullptr);
    if (!logits.present() || job.is_poisoned() || !memory.can_provide({0, pages_being_saved(), logits_bytes()}))
      continue;
    if (memory.provide({.other = logits_bytes()}).ok())
      memory.prefixes().insert(job.context, std::move(logits), job.boundaries());
  }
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
  const auto wants_rows = [&](const Job& job) {
    return job.can_step() && !job.ended() && (!yields || job.pending().size() == 1);
  };
  ScheduledStep scheduled;
  while (any(wants_rows)) {
    limits.kept_pages = pages_being_saved();
    scheduled = schedule_step(jobs_, runner_.memory(), limits);
    if (!scheduled.jobs.empty() || (disk_tier_ && disk_tier_->saves().will_finish_soon())) break;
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

// Batch-mates already share each pass over the weights, so only a job that runs alone drafts.
bool Batcher::drafts_in(const ScheduledStep& scheduled) const {
  const uint32_t rows = runner_.plan().drafts + 1;
  if (rows == 1 || running() != 1 || scheduled.jobs.empty() || !scheduled.jobs[0]->has_replied() ||
      scheduled.prefill_rows > 0)
    return false;
  const size_t kept = pages_being_saved();
  return kept == 0 || runner_.memory().can_provide({rows, scheduled.jobs[0]->context.pages_to_append(rows) + kept});
}

// Keeps the logits that end a prompt, where there is room, so that repeating the prompt computes nothing.
Bytes Batcher::reserve_prompt_logits(const ScheduledStep& scheduled) {
  MemoryPool& memory = runner_.memory();
  MemoryNeed need = need_of(scheduled.work);
  for (size_t i = 0; i < scheduled.jobs.size(); ++i) {
    Job& job = *scheduled.jobs[i];
    if (job.has_replied() || scheduled.work[i].logit_rows == 0) continue;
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

void Batcher::run(ScheduledStep& scheduled) {
  for (size_t i = 0; i < scheduled.jobs.size(); ++i) speculator_.follow(*scheduled.jobs[i], scheduled.work[i]);
  const Bytes for_logits = reserve_prompt_logits(scheduled);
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
  for (size_t i = 0; i < scheduled.jobs.size(); ++i) {
    if (!scheduled.jobs[i]->reuses_prefix())
      scheduled.work[i].logit_rows = static_cast<uint32_t>(scheduled.work[i].tokens.size());
  }
  const auto sink = [&](size_t i, uint32_t row, std::span<const float> logits) {
    Job& job = *scheduled.jobs[i];
    const uint32_t next = static_cast<uint32_t>(scheduled.work[i].first_position) + row + 1;
    if (next < job.tokens().size()) return job.score_prompt(next, logits, runner_.tokenizer());
    if (job.prompt_logits.present()) std::ranges::copy(logits, job.prompt_logits.data());
    job.choose(logits, sampling_scratch_.bytes());
  };
  const Status status = runner_.run(scheduled.work, for_logits, progress, sink);
  for (size_t i = 0; i < checkpoints.size() && !status.ok(); ++i) {
    scheduled.jobs[i]->context.roll_back(std::move(checkpoints[i]));
  }
  checkpoints.clear();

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

void Batcher::release(Job& job) {
  if (job.is_poisoned()) job.context.truncate(0);
  job.fetch.reset();
  if (disk_tier_) disk_tier_->saves().add(job.context, DiskSaves::LastPage::kIncluded, {}, job.boundaries());
  runner_.memory().prefixes().insert(job.context, {}, job.boundaries());
  job.context.truncate(0);
  job.draft_state = std::vector<float>();
  job.running = false;
}

void Batcher::deliver_ended_jobs() {
  jobs_.remove_if([&](Job& job) {
    if (!job.ended()) return false;
    job.deliver();
    release(job);
    return true;
  });
}

}  // namespace plimsoll
