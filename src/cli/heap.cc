#include "cli/heap.h"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

namespace plimsoll::cli {
namespace {

constexpr size_t kChunkHeaderBytes = 8;

std::atomic<uint64_t> used_bytes{0};
std::atomic<uint64_t> most_bytes{Bytes::max().count()};

void* allocate(size_t size, size_t alignment) {
  if (Bytes(used_bytes) + Bytes(size) > Bytes(most_bytes)) throw std::bad_alloc();
  void* memory = alignment <= alignof(std::max_align_t) ? std::malloc(size) : memalign(alignment, size);
  if (memory == nullptr) throw std::bad_alloc();
  used_bytes += malloc_usable_size(memory) + kChunkHeaderBytes;
  return memory;
}

void release(void* memory) {
  if (memory == nullptr) return;
  used_bytes -= malloc_usable_size(memory) + kChunkHeaderBytes;
  std::free(memory);
}

}  // namespace

void configure_malloc() {
  mallopt(M_ARENA_MAX, 1);
  // Setting these also stops malloc from raising them as it goes.
  mallopt(M_MMAP_THRESHOLD, 64 << 10);
  mallopt(M_TRIM_THRESHOLD, 128 << 10);
}

void limit_heap(Bytes limit) {
  malloc_trim(0);
  most_bytes = limit.count();
}

Bytes heap_in_use() { return Bytes(used_bytes); }
Bytes heap_limit() { return Bytes(most_bytes); }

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
