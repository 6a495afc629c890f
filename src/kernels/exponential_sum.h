#pragma once

#include <span>

namespace plimsoll {

// The sum of e^(value - largest), within a part in 10^13. A NaN counts as minus infinity, and infinity as the largest
// float. If `largest` is minus infinity, the sum means nothing.
struct ExponentialSum {
  float largest;
  double sum;
};
ExponentialSum sum_exponentials(std::span<const float> values);

}  // namespace plimsoll
