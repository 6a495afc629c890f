#pragma once

#include <algorithm>
#include <chrono>

namespace plimsoll::server {

// How far a client has fallen behind a modest rate. Only the time that the server spends waiting for it counts, and
// being fast earns no credit, so one that stalls and one that trickles both come to lag.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr uint64_t kBytesPerSecond = 256 << 10;

  void begin_wait(Clock::time_point now) {
    if (!waiting_) since_ = now;
    waiting_ = true;
  }
  void moved(size_t bytes, Clock::time_point now) {
    const std::chrono::microseconds earned(bytes * 1'000'000 / kBytesPerSecond);
    lag_ = std::max(Clock::duration(), lag_ + silence(now) - earned);
    waiting_ = false;
  }

  // Both are zero unless the server is waiting.
  Clock::duration silence(Clock::time_point now) const { return waiting_ ? now - since_ : Clock::duration(); }
  Clock::duration lag(Clock::time_point now) const { return waiting_ ? lag_ + silence(now) : Clock::duration(); }

 private:
  Clock::time_point since_;
  Clock::duration lag_{};
  bool waiting_ = false;
};

}  // namespace plimsoll::server
