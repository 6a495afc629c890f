#include "server/drain.h"

#include <cstdlib>

#include "base/errors.h"

namespace plimsoll::server {

Drain::~Drain() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

Status Drain::start() {
  TRY_ASSIGN(thread_, Thread::start({"to time the shutdown", kStack}, [this] { watch(); }));
  return {};
}

Drain::Clock::time_point Drain::deadline() {
  if (stop_) shorten_to(Clock::now() + length_);
  return deadline_;
}

void Drain::shorten_to(Clock::time_point time) {
  for (Clock::time_point known = deadline_; time < known && !deadline_.compare_exchange_weak(known, time);) continue;
}

// A signal handler cannot notify, so this wakes by itself.
void Drain::watch() {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, std::chrono::milliseconds(100), [&] { return closing_; })) {
    if (Clock::now() - kTimeToEnd < deadline()) continue;
    log_.write("plimsoll: ending with work unfinished, 5 s after --drain ran out; check the disk, or raise --drain");
    log_.close();
    std::_Exit(1);
  }
}

}  // namespace plimsoll::server
