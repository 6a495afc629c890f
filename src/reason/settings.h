#pragma once

#include "plimsoll/reason.h"

namespace plimsoll {

// Refuses settings that make no sense, and fills in those that are left out.
Result<ReasonSettings> completed(ReasonSettings settings);

// The defaults for traces. Those of a model that prefers greedy decoding would write one trace many times.
Sampling never_greedy(Sampling defaults);

}  // namespace plimsoll
