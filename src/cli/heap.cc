#include "cli/heap.h"

#include <atomic>
#include <cstdlib>
#include <new>

#include "base/errors.h"
#include "base/system.h"

namespace plimsoll::cli {
namespace {

std::atomic<uint64_t> used_bytes{0};
std::atomic<uint64_t> most_bytes{Bytes::max().count()};

void* allocate(size_t size, size_t alignment) {
  if (Bytes(used_bytes) + Bytes(size) > Bytes(most_bytes)) throw std::bad_alloc();
  void* memory = alignment <= alignof(std::max_align_t)
                     ? std::malloc(size)
                     : std::aligned_alloc(alignment, Bytes(size).rounded_up(alignment).count());
  if (memory == nullptr) throw std::bad_alloc();
  used_bytes += malloc_cost(memory);
  return memory;
}

void release(void* memory) {
  if (memory == nullptr) return;
  used_bytes -= malloc_cost(memory);
  std::free(memory);
}

}  // namespace

void limit_heap(Bytes limit) {
  trim_malloc();
  most_bytes = limit.count();
}

Bytes heap_in_use() { return Bytes(used_bytes); }
Bytes heap_limit() { return Bytes(most_bytes); }

Error out_of_heap() {
  if (heap_limit().overflowed())
    return does_not_fit("the system refused memory; free some, or raise the process's limits");
  return does_not_fit(
      "the text needs more than the {} of heap that the plan has for it; shorten it, or raise --memory and --context",
      heap_limit());
}

}  // namespace plimsoll::cli

// The array and nothrow forms call these.
void* operator new(size_t size) { return plimsoll::cli::allocate(size, 1); }
void* operator new(size_t size, std::align_val_t alignment) {
  return plimsoll::cli::allocate(size, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { plimsoll::cli::release(memory); }
void operator delete(void* memory, size_t) noexcept { plimsoll::cli::release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { plimsoll::cli::release(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { plimsoll::cli::release(memory); }
