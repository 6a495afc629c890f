#include "server/dispatcher.h"

#include <algorithm>

namespace plimsoll::server {

using namespace std::chrono_literals;

void Dispatcher::run(Engine& engine) {
  while (true) {
    submit_waiting(engine);
    advance_reasoners();
    const bool stepped = engine.step();
    std::unique_lock lock(mutex_);
    activity_.engine = engine.statistics();
    if (stop_ && unfinished_.empty()) return;
    // A signal handler cannot notify, so this wakes by itself.
    if (!stepped) arrived_.wait_for(lock, 100ms, [&] { return !arrivals_.empty(); });
    waiting_.splice(waiting_.end(), arrivals_);
  }
}

bool Dispatcher::goes_on() {
  if (stop_ && !deadline_) deadline_ = Clock::now() + drain_;
  return !deadline_ || Clock::now() < *deadline_;
}

// A request starts only with room for all of its reply, so that a slow reader never holds up a step.
void Dispatcher::submit_waiting(Engine& engine) {
  bool blocked = false;
  waiting_.remove_if([&](const std::shared_ptr<Generation>& generation) {
    if (generation->abandoned || !goes_on()) {
      end(generation, Reply{.finish = Finish::kCancelled});
      return true;
    }
    Budget::Lease reply_heap = blocked ? Budget::Lease() : replies_.take(generation->reply_heap().count());
    blocked = !reply_heap;
    if (!blocked) submit(engine, generation, std::move(reply_heap));
    return !blocked;
  });
}

void Dispatcher::submit(Engine& engine, const std::shared_ptr<Generation>& generation, Budget::Lease reply_heap) {
  generation->relation = history_.add(generation->number, generation->prompt());
  Request request = generation->start(std::move(reply_heap), [this] { return goes_on(); });
  if (generation->problem) {
    reasoners_.emplace_back(engine, generation, std::move(request));
    return;
  }
  const Result<RequestId> id =
      engine.submit(std::move(request), [this, generation](const Result<Reply>& reply) { end(generation, reply); });
  if (!id.ok()) end(generation, id.error());
}

void Dispatcher::advance_reasoners() {
  reasoners_.remove_if([&](Reasoner& reasoner) {
    const std::optional<Result<Reply>> reply = reasoner.advance();
    if (reply) end(reasoner.generation(), *reply);
    return reply.has_value();
  });
}

// The counts come first, so that a client that has its reply finds it among them.
void Dispatcher::end(const std::shared_ptr<Generation>& generation, const Result<Reply>& reply) {
  const Outcome& outcome = generation->settle(reply);
  const std::lock_guard lock(mutex_);
  ++(!reply.ok() ? activity_.failed : outcome.error ? activity_.cancelled : activity_.completed);
  activity_.prompt_tokens += generation->prompt_tokens_done;
  activity_.cached_tokens += outcome.cached_tokens;
  activity_.reply_tokens += outcome.reply_tokens;
  activity_.prefill_seconds += outcome.prefill_seconds;
  activity_.decode_seconds += outcome.decode_seconds;
  if (outcome.prefill_seconds > 0 && generation->prompt_tokens > outcome.cached_tokens) {
    activity_.last_prefill_speed = (generation->prompt_tokens - outcome.cached_tokens) / outcome.prefill_seconds;
  }
  last_end_ = Clock::now();
  unfinished_.remove(generation);
  generation->publish();
}

bool Dispatcher::enqueue(std::shared_ptr<Generation> generation) {
  Generations arrival{generation}, unfinished{std::move(generation)};
  const std::lock_guard lock(mutex_);
  if (stop_) return false;
  if (unfinished_.empty()) last_end_ = Clock::now();
  arrivals_.splice(arrivals_.end(), arrival);
  unfinished_.splice(unfinished_.end(), unfinished);
  arrived_.notify_one();
  return true;
}

Activity Dispatcher::activity() const {
  const std::lock_guard lock(mutex_);
  Activity activity = activity_;
  for (const std::shared_ptr<Generation>& one : unfinished_) {
    activity.requests.push_back({one->number, one->prompt_tokens, one->prompt_tokens_done, one->reply_tokens});
  }
  return activity;
}

// The longer nothing has ended, the longer it is likely to take yet.
std::chrono::seconds Dispatcher::time_between_replies() const {
  const std::lock_guard lock(mutex_);
  if (unfinished_.empty()) return 1s;
  return std::clamp(std::chrono::ceil<std::chrono::seconds>(Clock::now() - last_end_), 1s, 60s);
}

}  // namespace plimsoll::server
