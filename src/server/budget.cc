#include "server/budget.h"

#include <algorithm>
#include <utility>

namespace plimsoll::server {

using namespace std::chrono_literals;

void Budget::GiveBack::operator()(Budget* budget) const {
  const std::lock_guard lock(budget->mutex_);
  budget->free_ += amount;
  budget->returned_.notify_all();
}

Budget::Lease Budget::try_take(uint64_t amount) { return take_within(amount, 0ms); }

Budget::Lease Budget::take(uint64_t amount, std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kTimeToGiveBack = 2s, kTimeBetweenReclaims = 200ms;
  Clock::time_point end = Clock::now() + patience;
  Lease lease = try_take(amount);
  while (!lease) {
    if (reclaim()) end = std::max(end, Clock::now() + kTimeToGiveBack);
    if (Clock::now() >= end) break;
    lease = take_within(amount, kTimeBetweenReclaims);
  }
  return lease;
}

Budget::Lease Budget::take_within(uint64_t amount, std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!returned_.wait_for(lock, patience, [&] { return free_ >= amount; })) return {};
  free_ -= amount;
  return Lease(this, {amount});
}

void Budget::join(Lease& lease, Lease more) {
  if (lease) more.get_deleter().amount += std::exchange(lease.get_deleter().amount, 0);
  lease = std::move(more);
}

}  // namespace plimsoll::server
