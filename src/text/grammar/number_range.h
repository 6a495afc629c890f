#pragma once

#include <limits>
#include <optional>

#include "text/grammar/builder.h"

namespace plimsoll {

// Both ends are included.
struct NumberRange {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();

  bool bounds() const { return least != NumberRange().least || most != NumberRange().most; }
  bool holds(double value) const { return value >= least && value <= most; }
  NumberRange operator&(NumberRange other) const { return {std::max(least, other.least), std::min(most, other.most)}; }
};

// What a number must be a multiple of: `units` times ten to the power of minus `decimals`.
struct NumberStep {
  uint32_t units = 1;
  uint32_t decimals = 0;

  // From the shortest decimal form of a positive number. These give nothing if the step is too large or too fine.
  static std::optional<NumberStep> of(double step);
  std::optional<NumberStep> common_multiple(NumberStep other) const;
  bool divides(double value) const;
};

enum class Numbers : uint8_t { kIntegers, kAll, kNoIntegers };

// A rule for the numbers in the range, without an exponent. kNoIntegers takes no step.
StateId numbers_within(GrammarBuilder& builder, Numbers kind, NumberRange range, std::optional<NumberStep> step);

}  // namespace plimsoll
