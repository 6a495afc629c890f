#pragma once

#include <array>
#include <cstdint>

namespace plimsoll {

// Chooses how many tokens to draft, from what steps have cost and yielded so far. Verifying reads the experts of every
// draft, so speculation often loses while the disk is the bottleneck; trying other counts may then cost only a small
// share of the time.
class DraftGovernor {
 public:
  static constexpr uint32_t kMostDrafts = 3;

  uint32_t choose(uint32_t most) const;
  void record(uint32_t drafted, uint32_t accepted, double seconds);

 private:
  uint32_t best(uint32_t most) const;
  double seconds_per_token(uint32_t drafts) const;

  std::array<double, kMostDrafts + 1> step_seconds_{};  // by number of drafts; 0 until measured
  std::array<uint64_t, kMostDrafts + 1> measured_at_{};
  uint64_t steps_ = 0;
  double accepted_ = 0, judged_ = 0;  // drafts, with older ones counting less
  double trial_budget_seconds_ = 0;
};

}  // namespace plimsoll
