#include "engine/draft_governor.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace plimsoll {
namespace {

// Whatever is not measured drifts back to a hopeful guess, so that drafts which once lost get a rare new try.
constexpr std::array<double, 10> kHopefulTerms{0, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.65, 0.69, 0.69};
constexpr double kHopefulChance = 0.8, kWeightOfHope = 2;
constexpr double kReturnToHope = 0.002, kChanceMemory = 0.993;
// Variances of the logarithms.
constexpr double kFirstDoubt = 0.04, kNoise = 0.02, kDriftOfSpeed = 1e-3, kDriftOfShape = 5e-5;
constexpr double kLargestSurprise = 0.7;  // a stall says little about the next step
constexpr double kLeastGain = 1.02;
// Only steps without drafts show what drafts gain. The more they seem to, the less often that is checked.
constexpr uint32_t kFirstPlainSteps = 2, kStepsBetweenChecks = 16;

}  // namespace

DraftGovernor::DraftGovernor() : terms_(kHopefulTerms) {
  for (size_t i = 0; i < kTerms; ++i) covariance_[i][i] = kFirstDoubt;
}

DraftGovernor::Terms DraftGovernor::weights_of(uint32_t rows) {
  Terms weights{1};
  for (size_t i = 1; i < kTerms; ++i) weights[i] = std::clamp(std::log2(rows) - static_cast<double>(i - 1), 0.0, 1.0);
  return weights;
}

double DraftGovernor::step_seconds(uint32_t rows) const {
  return std::exp(std::inner_product(terms_.begin(), terms_.end(), weights_of(rows).begin(), 0.0));
}

double DraftGovernor::layer_chance() const {
  return (accepted_ + kWeightOfHope * kHopefulChance) / (judged_ + kWeightOfHope);
}

// Adds the likeliest guess again and again, and keeps the best of those steps.
void DraftGovernor::choose(std::span<DraftOffer> offers, uint32_t most) const {
  const auto replies = static_cast<uint32_t>(offers.size());
  std::vector<uint32_t> counts(replies);
  std::vector<double> all_right(replies, 1);
  const auto next_chance = [&](size_t i) {
    return counts[i] < offers[i].chances.size() ? all_right[i] * offers[i].chances[counts[i]] : 0;
  };
  const double plain = replies / step_seconds(replies);
  double tokens = replies,
         best = plain * std::max(kLeastGain, std::sqrt(static_cast<double>(drafting_steps_) / kStepsBetweenChecks));
  uint32_t rounds = 0;
  for (DraftOffer& offer : offers) offer.taken = 0;
  for (uint32_t drafts = 1; drafts <= most && steps_ >= kFirstPlainSteps; ++drafts) {
    size_t likeliest = 0;
    for (size_t i = 1; i < replies; ++i) likeliest = next_chance(i) > next_chance(likeliest) ? i : likeliest;
    if (next_chance(likeliest) == 0) return;
    tokens += all_right[likeliest] = next_chance(likeliest);
    ++counts[likeliest];
    if (offers[likeliest].by_layer) rounds = std::max(rounds, counts[likeliest]);
    const double rate = tokens / (step_seconds(replies + drafts) + rounds * round_share_ * step_seconds(1));
    if (rate <= best) continue;
    best = rate;
    for (size_t i = 0; i < replies; ++i) offers[i].taken = counts[i];
  }
}

void DraftGovernor::record_step(uint32_t replies, uint32_t drafts, double seconds) {
  const uint32_t rows = replies + drafts;
  drafting_steps_ = drafts > 0 ? drafting_steps_ + 1 : 0;
  accepted_ *= kChanceMemory;
  judged_ *= kChanceMemory;
  const double surprise = std::log(std::max(seconds, 1e-9) / step_seconds(rows));
  if (steps_++ == 0) {
    terms_[0] += surprise;
    return;
  }
  const Terms weights = weights_of(rows);
  const auto weighed = [&](const Terms& terms) {
    return std::inner_product(terms.begin(), terms.end(), weights.begin(), 0.0);
  };
  for (size_t i = 0; i < kTerms; ++i) {
    if (i == 0 || covariance_[i][i] < kFirstDoubt) covariance_[i][i] += i == 0 ? kDriftOfSpeed : kDriftOfShape;
  }
  Terms gains{};
  std::ranges::transform(covariance_, gains.begin(), weighed);
  const double variance = weighed(gains) + kNoise;
  for (size_t i = 0; i < kTerms; ++i) {
    terms_[i] += gains[i] / variance * std::clamp(surprise, -kLargestSurprise, kLargestSurprise);
    for (size_t j = 0; j < kTerms; ++j) covariance_[i][j] -= gains[i] * gains[j] / variance;
    if (i == 0) continue;
    terms_[i] = std::clamp(std::lerp(terms_[i], kHopefulTerms[i], kReturnToHope), 0.0, 1.2 * std::numbers::ln2);
  }
}

void DraftGovernor::record_round(double seconds) {
  round_share_ = std::lerp(round_share_, std::min(seconds / step_seconds(1), 1.0), 0.2);
}

void DraftGovernor::record_layer(uint32_t drafted, uint32_t accepted) {
  accepted_ += accepted;
  judged_ += std::min(drafted, accepted + 1);  // none after the first wrong one is judged
}

}  // namespace plimsoll
