#pragma once

#include "engine/draft_governor.h"
#include "engine/job.h"
#include "engine/runner.h"

namespace plimsoll {

// Decodes with the model's own draft layer: drafts a few tokens, and verifies them in one pass. Every token is still
// sampled from the trunk's logits at its own position, so drafts change the speed and nothing else.
class Speculator {
 public:
  explicit Speculator(Runner& runner);

  // Lets an ordinary step keep the job's state, and so the draft layer's cache, up to date.
  void follow(Job& job, Work& work) const;
  // One step for a job that runs alone and has one token pending. An error fails the job.
  void decode(Job& job, std::span<std::byte> sampling_scratch);

  uint64_t drafted() const { return drafted_; }
  uint64_t accepted() const { return accepted_; }

 private:
  uint32_t choose_drafts(const Job& job) const;
  Status draft(Job& job, uint32_t count, std::span<std::byte> sampling_scratch);
  Result<uint32_t> verify(Job& job, std::span<std::byte> sampling_scratch);

  Runner& runner_;
  DraftGovernor governor_;
  std::vector<Token> tokens_;  // the pending token, then the drafts
  std::vector<float> states_;  // one for each of those
  uint64_t drafted_ = 0, accepted_ = 0;
};

}  // namespace plimsoll
