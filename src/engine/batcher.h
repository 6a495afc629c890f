#pragma once

#include "engine/disk_tier.h"
#include "engine/scheduler.h"
#include "engine/span.h"
#include "engine/speculator.h"

namespace plimsoll {

// Continuous batching: carries out the scheduler's decisions on the runner.
class Batcher {
 public:
  // `disk_tier` is null without a cache folder.
  Batcher(Runner& runner, Mapping sampling_scratch, std::unique_ptr<DiskTier> disk_tier);
  Batcher(Batcher&&) = default;
  ~Batcher();

  Result<RequestId> submit(Request request, Job::Done on_done);
  bool step();
  void cancel(RequestId id);
  void flush();
  // Drops every request without a word to its owner, and saves what they have computed.
  void abandon();
  // Frees the memory of a span that is under way. Its prompt starts again from where that began.
  void drop_span();
  // How long a span runs before the other requests get as long.
  void set_turn(double seconds) { turn_seconds_ = seconds; }
  void on_warning(Engine::WarningHandler handler) { on_warning_ = std::move(handler); }

  const Jobs& jobs() const { return jobs_; }
  uint32_t running() const;
  uint64_t pauses() const { return pauses_; }
  const Speculator& speculator() const { return speculator_; }
  DiskTier* disk_tier() { return disk_tier_.get(); }

 private:
  // A span works on a copy of its job's context, so that nobody finds rows there that are not computed yet.
  struct PromptSpan {
    PageTable context;
    ScheduledStep scheduled;
    std::unique_ptr<Span> span;
    double others_seconds = 0;  // since its last turn
  };

  void check_rows();
  void start_waiting_jobs();
  PrefixCache::Hit find_known_rows(const Job& job);
  void start(Job& job, PageTable known, const float* logits);
  void advance_fetches();
  size_t pages_being_saved() const;
  bool awaits_lookup();
  void take_step();
  ScheduledStep choose_step();
  void preempt();
  Bytes reserve_prompt_logits(const ScheduledStep& scheduled, MemoryNeed need);
  std::vector<PageTable::Checkpoint> take_checkpoints(const ScheduledStep& scheduled, Bytes other);
  void complete(ScheduledStep& scheduled) const;
  void take_logits(const ScheduledStep& scheduled, size_t item, uint32_t row, std::span<const float> logits);
  void run(ScheduledStep& scheduled);
  bool begin_span(const ScheduledStep& scheduled);
  void advance_span();
  void commit(const ScheduledStep& scheduled, const Status& status);
  void advance(Job& job, SavedLogits logits);
  void release(Job& job);
  void deliver_ended_jobs();
  Bytes logits_bytes() const { return Mapping::cost(Bytes(sizeof(float)) * runner_.spec().vocabulary); }

  Runner& runner_;
  Speculator speculator_;
  Mapping sampling_scratch_;
  std::unique_ptr<DiskTier> disk_tier_;
  Engine::WarningHandler on_warning_;
  Jobs jobs_;
  std::unique_ptr<PromptSpan> span_;
  double turn_seconds_ = 0.75;
  uint64_t submitted_ = 0;
  uint64_t pauses_ = 0;
  uint32_t decode_steps_owed_ = 0;
  std::optional<RequestId> last_awaited_;  // while prompts are held back for new requests
  bool in_forward_step_ = false;           // stays set if an exception ends it
};

}  // namespace plimsoll
