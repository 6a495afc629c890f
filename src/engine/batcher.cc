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
  if (plan.embeds) return only_embeds();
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
  for (Job& job : jobs_) job.poll(job.context.rows() + job.span_progress.value_or(0));
  deliver_ended_jobs();
  start_waiting_jobs();
  advance_fetches();
  deliver_ended_jobs();
  take_step();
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

void Batcher::release(Job& job) {
  if (job.span_progress) drop_span();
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
