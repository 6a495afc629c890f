#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/errors.h"

namespace plimsoll {

// Hands out consecutive buffers. The same carving routine run on a counting arena gives the plan, and run on a real
// one the buffers, so the two cannot drift apart.
class Arena {
 public:
  static Arena counting() { return {}; }
  // `memory` must be aligned to the largest alignment that will be asked for.
  explicit Arena(std::span<std::byte> memory) : memory_(memory) {}

  // Null on a counting arena.
  std::byte* take_bytes(Bytes size, uint64_t alignment = 64) {
    const Bytes start = used_.rounded_up(alignment);
    used_ = start + size;
    largest_ = std::max(largest_, size);
    if (memory_.data() == nullptr) return nullptr;
    CHECK(used_ <= Bytes(memory_.size()));
    return memory_.data() + start.count();
  }

  template <class T>
  T* take(uint64_t rows, uint64_t columns = 1) {
    return reinterpret_cast<T*>(take_bytes(Bytes(sizeof(T)) * rows * columns));
  }

  Bytes used() const { return used_; }
  Bytes largest() const { return largest_; }

 private:
  Arena() = default;

  std::span<std::byte> memory_;
  Bytes used_;
  Bytes largest_;
};

}  // namespace plimsoll
