#pragma once

#include <array>
#include <cstddef>

#include "base/errors.h"

namespace plimsoll {

// First in, first out, without the heap.
template <class T, size_t kCapacity>
class FixedQueue {
 public:
  bool empty() const { return pushed_ == popped_; }
  size_t size() const { return pushed_ - popped_; }

  void push(const T& item) {
    CHECK(size() < kCapacity);
    items_[pushed_++ % kCapacity] = item;
  }
  T pop() {
    CHECK(!empty());
    return items_[popped_++ % kCapacity];
  }

 private:
  std::array<T, kCapacity> items_{};
  size_t pushed_ = 0;
  size_t popped_ = 0;
};

}  // namespace plimsoll
