#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace plimsoll {

// The largest number in [1, most] that passes, given that all smaller ones pass too; 0 if none does.
inline uint32_t largest_that(uint32_t most, FunctionRef<bool(uint32_t)> passes) {
  if (most == 0 || passes(most)) return most;
  uint32_t passing = 0, failing = most;
  while (failing - passing > 1) {
    const uint32_t middle = passing + (failing - passing) / 2;
    (passes(middle) ? passing : failing) = middle;
  }
  return passing;
}

}  // namespace plimsoll
