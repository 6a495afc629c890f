#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

namespace plimsoll::server {

// An amount of bytes or places that threads borrow from. It must outlive its leases.
class Budget {
 public:
  struct GiveBack {
    uint64_t amount;
    void operator()(Budget* budget) const;
  };
  using Lease = std::unique_ptr<Budget, GiveBack>;
  // Makes some holder give its leases back soon. False if there is none that should.
  using Reclaim = std::function<bool()>;

  explicit Budget(uint64_t total, Reclaim reclaim = {}) : free_(total), reclaim_(std::move(reclaim)) {}

  // Null unless that much is free.
  Lease try_take(uint64_t amount);
  // Also reclaims what it can. It waits for what it has reclaimed, and otherwise no longer than `patience`.
  Lease take(uint64_t amount, std::chrono::milliseconds patience = {});

  bool reclaim() const { return reclaim_ && reclaim_(); }

  // Both must be of one budget.
  static void join(Lease& lease, Lease more);

 private:
  Lease take_within(uint64_t amount, std::chrono::milliseconds patience);

  std::mutex mutex_;
  std::condition_variable returned_;
  uint64_t free_;
  const Reclaim reclaim_;
};

}  // namespace plimsoll::server
