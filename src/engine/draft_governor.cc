#include "engine/draft_governor.h"

#include <algorithm>

namespace plimsoll {
namespace {

constexpr double kTrialShare = 0.015;
constexpr uint64_t kSettlingSteps = 8;  // the first steps are slow for other reasons, as the expert cache fills
constexpr double kMemory = 0.8;         // of a step's cost, at each new measurement
constexpr double kAcceptanceMemory = 0.97;

}  // namespace

double DraftGovernor::seconds_per_token(uint32_t drafts) const {
  const double acceptance = (accepted_ + 1) / (judged_ + 2);
  double tokens = 1;
  for (uint32_t i = 0; i < drafts; ++i) tokens = 1 + acceptance * tokens;
  return step_seconds_[drafts] / tokens;
}

uint32_t DraftGovernor::best(uint32_t most) const {
  uint32_t best = 0;
  for (uint32_t drafts = 1; drafts <= most; ++drafts) {
    if (step_seconds_[drafts] > 0 && seconds_per_token(drafts) < seconds_per_token(best)) best = drafts;
  }
  return best;
}

uint32_t DraftGovernor::choose(uint32_t most) const {
  most = std::min(most, kMostDrafts);
  const uint32_t usual = best(most);
  if (steps_ < kSettlingSteps || trial_budget_seconds_ <= 0 || most == 0) return usual;
  // A trial goes to whichever neighbour was measured longer ago.
  if (usual == 0) return 1;
  return usual < most && measured_at_[usual + 1] <= measured_at_[usual - 1] ? usual + 1 : usual - 1;
}

void DraftGovernor::record(uint32_t drafted, uint32_t accepted, double seconds) {
  const uint32_t usual = best(kMostDrafts);
  // Even a lucky trial is charged a little, so that trials stay rare and the usual count stays measured.
  const double loss = std::max(seconds - (accepted + 1) * seconds_per_token(usual), seconds / 8);
  trial_budget_seconds_ = std::min(trial_budget_seconds_, 0.0) + kTrialShare * seconds - (drafted != usual ? loss : 0);

  double& cost = step_seconds_[drafted];
  const bool fresh = steps_ >= kSettlingSteps && cost > 0 && steps_ - measured_at_[drafted] < 2 * kSettlingSteps;
  cost = fresh ? kMemory * cost + (1 - kMemory) * seconds : seconds;
  measured_at_[drafted] = ++steps_;
  if (drafted == 0) return;
  accepted_ = kAcceptanceMemory * accepted_ + accepted;
  judged_ = kAcceptanceMemory * judged_ + std::min(drafted, accepted + 1);  // none after the first wrong one is judged
}

}  // namespace plimsoll
