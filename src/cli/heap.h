// The executable counts its heap, so that the plan's reserve for it is a limit and not a hope.
#pragma once

#include "plimsoll/bytes.h"

namespace plimsoll::cli {

// From now on, `new` throws std::bad_alloc if it would take the heap past `limit`.
void limit_heap(Bytes limit);

Bytes heap_in_use();
Bytes heap_limit();
// What to report for a std::bad_alloc, before the limit is changed.
Error out_of_heap();

}  // namespace plimsoll::cli
