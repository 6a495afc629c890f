#pragma once

#include <condition_variable>
#include <mutex>

namespace plimsoll::server {

// A mutex that is had in the order in which it was asked for.
class Turns {
 public:
  void lock() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&, ticket = tickets_++] { return turn_ == ticket; });
  }
  void unlock() {
    const std::lock_guard lock(mutex_);
    ++turn_;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t tickets_ = 0, turn_ = 0;
};

}  // namespace plimsoll::server
