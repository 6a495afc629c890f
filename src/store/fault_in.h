#pragma once

#include <span>

#include "base/thread_pool.h"
#include "io/disk.h"

namespace plimsoll {

// Makes fresh memory resident on every thread, before it is read into. A read would do so on the one that submits it,
// and clearing pages is often slower than the disk: ten times, in a virtual machine that returns free memory.
void fault_in(ThreadPool& pool, std::span<const Read> reads);

}  // namespace plimsoll
