#pragma once

#include "base/stopwatch.h"
#include "engine/draft_governor.h"
#include "engine/scheduler.h"

namespace plimsoll {

// Adds guessed tokens to a step that only decodes: from earlier text, or from the model's own draft layer. Every token
// is still sampled from the trunk's logits at its own position, so drafts change the speed and nothing else.
class Speculator {
 public:
  explicit Speculator(Runner& runner) : runner_(runner) {}

  // `kept_pages` must stay free. A draft layer that fails only leaves the step as it was.
  void add_drafts(ScheduledStep& scheduled, size_t kept_pages, std::span<std::byte> sampling_scratch);
  // Given each row's logits of a job that has drafts.
  void verify(size_t item, Job& job, uint32_t row, std::span<const float> logits,
              std::span<std::byte> sampling_scratch);
  // After every step.
  void finish(bool succeeded);

  uint64_t drafted() const { return drafted_; }
  uint64_t accepted() const { return accepted_; }

 private:
  struct Draft {
    std::vector<Token> tokens;  // the pending token, and then the guesses
    std::vector<float> state;   // the draft layer's, as it goes on
    uint32_t kept = 0;
  };

  DraftOffer offer_of(Job& job) const;
  MemoryNeed need_with(const ScheduledStep& scheduled, size_t kept_pages) const;
  void choose_counts(const ScheduledStep& scheduled, size_t kept_pages);
  Status run_layer(const ScheduledStep& scheduled, std::span<std::byte> sampling_scratch);

  Runner& runner_;
  DraftGovernor governor_;
  // For each job of the step; none unless it only decodes.
  std::vector<DraftOffer> offers_;
  std::vector<Draft> drafts_;
  Stopwatch stopwatch_;
  uint64_t drafted_ = 0, accepted_ = 0;
};

}  // namespace plimsoll
