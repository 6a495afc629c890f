#pragma once

#include "base/function_ref.h"
#include "cli/arguments.h"

namespace plimsoll::cluster {

// All that a rank above 0 does, until rank 0 ends it. Before the work begins, its errors go to rank 0.
Status work_for_root(int rank, FunctionRef<Result<cli::Arguments>()> parse);

}  // namespace plimsoll::cluster
