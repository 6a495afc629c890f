// What is refused, and how many traces run at once. Every figure of memory is the planner's.
#pragma once

#include "plimsoll/reason.h"

namespace plimsoll {

// Both guards for an engine that has been loaded with `plan`, whose pool and `parallel` bound the width.
Result<MemoryDecision> guard_loaded(const Plan& plan, const Problem& problem);

}  // namespace plimsoll
