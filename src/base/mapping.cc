#include "base/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/errors.h"
#include "plimsoll/settings.h"

namespace plimsoll {

Bytes Mapping::cost(Bytes size) { return size.rounded_up(static_cast<uint64_t>(sysconf(_SC_PAGESIZE))); }

Result<Mapping> Mapping::create(Bytes size) {
  const uint64_t length = cost(size).count();
  if (length == 0) return Mapping();
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    return does_not_fit("the system refused {} of memory ({}); lower {}", size, describe_errno(errno),
                        name_of(Setting::kMemory));
  }
  // Huge pages cover only what is mapped, so they stay within the plan. Without them all is only slower.
  madvise(memory, length, MADV_HUGEPAGE);
  return Mapping({static_cast<std::byte*>(memory), length});
}

// A huge page can reach from one mapping into the next. If only part of it is unmapped, all of it stays allocated, and
// that part is missing from the resident set. Advice about one of its small pages makes the kernel split it first.
Mapping::~Mapping() {
  if (memory_.empty()) return;
  const size_t page = cost(Bytes(1)).count();
  madvise(memory_.data(), page, MADV_FREE);
  madvise(memory_.last(page).data(), page, MADV_FREE);
  munmap(memory_.data(), memory_.size());
}

Mapping Mapping::split_off(Bytes size) {
  CHECK(size == cost(size) && size <= this->size());
  const std::span<std::byte> front = memory_.first(size.count());
  memory_ = memory_.subspan(size.count());
  return Mapping(front);
}

}  // namespace plimsoll
