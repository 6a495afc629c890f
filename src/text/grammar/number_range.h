#pragma once

#include <limits>

#include "text/grammar/builder.h"

namespace plimsoll {

// Both ends are included.
struct NumberRange {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();

  bool bounds() const { return least != NumberRange().least || most != NumberRange().most; }
};

// The numbers in the range that have no exponent, at most 15 digits before the point, and at most 12 after it.
StateId numbers_within(GrammarBuilder& builder, NumberRange range, bool fractions, StateId next);

}  // namespace plimsoll
