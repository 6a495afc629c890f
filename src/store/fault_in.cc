#include "store/fault_in.h"

#include <algorithm>

#include "base/rounding.h"

namespace plimsoll {

void fault_in(ThreadPool& pool, std::span<const Read> reads) {
  uint64_t total = 0;
  for (const Read& read : reads) total += read.size;
  // Threads that met in one huge page would each clear a copy of it.
  constexpr uint64_t kShare = MiB(2).count();
  pool.for_ranges(static_cast<uint32_t>(divide_up(total, kShare)), [&](uint32_t first, uint32_t last) {
    uint64_t before = 0;
    for (const Read& read : reads) {
      const uint64_t end = std::min(last * kShare, before + read.size);
      for (uint64_t at = std::max(first * kShare, before); at < end; at += kDiskAlignment) {
        read.destination[at - before] = std::byte{};
      }
      before += read.size;
    }
  });
}

}  // namespace plimsoll
