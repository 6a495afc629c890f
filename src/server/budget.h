#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace plimsoll::server {

// An amount of bytes or places that threads borrow from. It must outlive its leases.
class Budget {
 public:
  struct GiveBack {
    uint64_t amount;
    void operator()(Budget* budget) const {
      const std::lock_guard lock(budget->mutex_);
      budget->free_ += amount;
      budget->returned_.notify_all();
    }
  };
  using Lease = std::unique_ptr<Budget, GiveBack>;

  explicit Budget(uint64_t total) : total_(total), free_(total) {}

  // Null if there was not that much within `patience`.
  Lease take(uint64_t amount, std::chrono::milliseconds patience = {}) {
    std::unique_lock lock(mutex_);
    if (!returned_.wait_for(lock, patience, [&] { return free_ >= amount; })) return {};
    free_ -= amount;
    return Lease(this, {amount});
  }

  uint64_t in_use() const {
    const std::lock_guard lock(mutex_);
    return total_ - free_;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable returned_;
  uint64_t total_, free_;
};

}  // namespace plimsoll::server
