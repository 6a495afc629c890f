#pragma once

#include <array>
#include <span>

#include "compute/rope.h"
#include "store/resident_weights.h"

namespace plimsoll {

// A RoPE's frequencies, with the divisors that the weights may hold.
class RopeFrequencies {
 public:
  RopeFrequencies(const Rope& rope, const ResidentWeights& weights) : pairs_(rope.pairs()) {
    CHECK(pairs_ <= values_.size());
    const float* divisors = weights.floats(rope.divisors);
    for (size_t i = 0; i < pairs_; ++i) values_[i] = rope.frequencies[i] / (divisors != nullptr ? divisors[i] : 1);
  }

  std::span<const float> values() const { return {values_.data(), pairs_}; }

 private:
  std::array<float, Rope::kMostPairs> values_{};
  size_t pairs_;
};

}  // namespace plimsoll
