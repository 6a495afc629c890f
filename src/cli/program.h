#pragma once

#include "base/function_ref.h"
#include "plimsoll/result.h"

namespace plimsoll::cli {

// Does a program's work and flushes its output. An exception becomes an error.
Status run_guarded(FunctionRef<Status()> work);
// Prints any error, and returns the exit status. If a signal asked the program to end, that ends it instead.
int conclude(const Status& status);

}  // namespace plimsoll::cli
