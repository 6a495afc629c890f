#pragma once

#include <cstdint>

namespace plimsoll {

// What has been taken with `new` since it was made.
class HeapMeter {
 public:
  HeapMeter();
  uint64_t held() const;
  uint64_t peak() const;

 private:
  int64_t start_;
};

}  // namespace plimsoll
