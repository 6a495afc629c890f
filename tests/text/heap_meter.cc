#include "text/heap_meter.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> heap_in_use;
std::atomic<int64_t> heap_peak;

}  // namespace

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  void* block = std::malloc(size);
  heap_peak = std::max<int64_t>(heap_peak, heap_in_use += static_cast<int64_t>(malloc_usable_size(block)));
  return block;
}
void* operator new(size_t size) {
  void* block = operator new(size, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept {
  heap_in_use -= static_cast<int64_t>(malloc_usable_size(block));
  std::free(block);
}
void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }

namespace plimsoll {

HeapMeter::HeapMeter() : start_(heap_in_use) { heap_peak = start_; }
uint64_t HeapMeter::held() const { return heap_in_use - start_; }
uint64_t HeapMeter::peak() const { return heap_peak - start_; }

}  // namespace plimsoll
