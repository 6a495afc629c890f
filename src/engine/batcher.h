#pragma once

#include "engine/disk_tier.h"
#include "engine/scheduler.h"
#include "engine/speculator.h"

namespace plimsoll {

// Continuous batching: carries out the scheduler's decisions on the runner.
class Batcher {
 public:
  Batcher(Runner& runner, Mapping sampling_scratch, DiskTier disk_tier)
      : runner_(runner),
        speculator_(runner),
        sampling_scratch_(std::move(sampling_scratch)),
        disk_tier_(std::move(disk_tier)) {}

  Result<RequestId> submit(Request request, Job::Done on_done);
  bool step();
  void cancel(RequestId id);

  const Jobs& jobs() const { return jobs_; }
  uint32_t running() const;
  uint64_t pauses() const { return pauses_; }
  const Speculator& speculator() const { return speculator_; }
  DiskTier& disk_tier() { return disk_tier_; }

 private:
  void start_waiting_jobs();
  PrefixCache::Hit find_known_rows(const Job& job);
  bool start(Job& job, PrefixCache::Hit hit);
  Turn choose_turn();
  bool free_pages();
  Bytes reserve_prompt_logits(const Turn& turn);
  std::vector<PageTable::Checkpoint> take_checkpoints(const Turn& turn, Bytes other);
  void run(Turn& turn);
  void advance(Job& job, SavedLogits logits);
  void release(Job& job);
  void deliver_ended_jobs();
  Bytes logits_bytes() const { return Mapping::cost(Bytes(sizeof(float)) * runner_.spec().vocabulary); }

  Runner& runner_;
  Speculator speculator_;
  Mapping sampling_scratch_;
  DiskTier disk_tier_;
  Jobs jobs_;
  uint64_t submitted_ = 0;
  uint64_t pauses_ = 0;
  uint32_t decode_steps_owed_ = 0;
};

}  // namespace plimsoll
