#pragma once

#include "plimsoll/reason.h"

namespace plimsoll {

// Refuses settings that make no sense, and fills in those that are left out.
Result<ReasonSettings> completed(ReasonSettings settings);

}  // namespace plimsoll
