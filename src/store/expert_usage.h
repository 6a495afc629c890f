#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace plimsoll {

// The eviction policy: how often each expert was used, with older uses counting less. History outlives eviction, so
// even a cache smaller than one token's experts keeps the popular ones, where recency alone would keep none.
class ExpertUsage {
 public:
  explicit ExpertUsage(size_t experts) : scores_(experts) {}

  // What a use counts for, this many tokens later.
  static float weight_after(uint32_t tokens) {
    return tokens > kForgottenAfterTokens ? 0 : std::exp2(-static_cast<float>(tokens) / kHalfLifeTokens);
  }

  void age(uint32_t tokens) {
    const float factor = weight_after(tokens), least = weight_after(kForgottenAfterTokens);
    for (float& score : scores_) score = score < least ? 0 : score * factor;
  }
  void add(size_t expert, float weight) { scores_[expert] += weight; }
  float score(size_t expert) const { return scores_[expert]; }

 private:
  static constexpr float kHalfLifeTokens = 16;
  static constexpr uint32_t kForgottenAfterTokens = 960;  // keeps scores clear of slow subnormal numbers

  std::vector<float> scores_;
};

}  // namespace plimsoll
