#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/thread.h"
#include "server/log.h"

namespace plimsoll::server {

// The time from being asked to stop until the process has ended. Its own thread watches the clock, and ends the process
// if a disk or anything else keeps the others from doing so.
class Drain {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Bytes kStack = KiB(64);
  // Both count from the deadline. The first is for clients to take their last bytes, the second for saving the cache.
  static constexpr Clock::duration kTimeToSend = std::chrono::seconds(1), kTimeToEnd = std::chrono::seconds(5);

  // `stop` may be set by a signal. Accepted requests then have `length` to finish.
  Drain(const std::atomic<bool>& stop, Clock::duration length, Log log)
      : stop_(stop), length_(length), log_(std::move(log)) {}
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;
  ~Drain();

  Status start();

  // All for any thread.
  void end_now() { shorten_to(Clock::now()); }
  bool begun() const { return stop_ || deadline_.load() != Clock::time_point::max(); }
  bool over() { return Clock::now() >= deadline(); }
  // The end of time, until it has begun.
  Clock::time_point deadline();

 private:
  void shorten_to(Clock::time_point time);
  void watch();

  const std::atomic<bool>& stop_;
  const Clock::duration length_;
  const Log log_;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closing_ = false;
  Thread thread_;
};

}  // namespace plimsoll::server
