#include "server/dispatcher.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll::server {

using namespace std::chrono_literals;

// What an exception leaves of a step is unknown, so the server ends rather than go on from there.
Status Dispatcher::run(Engine& engine) try {
  drive(engine);
  engine.flush();
  return {};
} catch (const std::exception& exception) {
  drain_.end_now();
  const bool for_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  const Error error = failed("the engine has failed ({}); start the server again",
                             for_memory ? "it needed more heap than the plan has" : exception.what());
  fail_all(error);
  return error;
}

void Dispatcher::fail_all(const Error& error) {
  reasoners_.clear();
  std::unique_lock lock(mutex_);
  while (!unfinished_.empty()) {
    const std::shared_ptr<Generation> generation = unfinished_.front();
    lock.unlock();
    end(generation, error);
    lock.lock();
  }
  arrivals_.clear();
  waiting_.clear();
}

void Dispatcher::drive(Engine& engine) {
  while (true) {
    submit_waiting(engine);
    advance_reasoners();
    const bool stepped = engine.step();
    std::unique_lock lock(mutex_);
    activity_.engine = engine.statistics();
    if (drain_.begun() && unfinished_.empty()) return;
    // A signal handler cannot notify, so this wakes by itself.
    if (!stepped) arrived_.wait_for(lock, waiting_.empty() ? 100ms : 5ms, [&] { return !arrivals_.empty(); });
    waiting_.splice(waiting_.end(), arrivals_);
  }
}

// Only Markovian RSA needs room before it starts, since it can show nothing until all of its traces are written. Such
// requests start in order. While one waits for another to end, plain requests pass it, which does not delay it.
// Otherwise it is waiting for them, and no more may start.
void Dispatcher::submit_waiting(Engine& engine) {
  bool blocked = false;
  waiting_.remove_if([&](const std::shared_ptr<Generation>& generation) {
    if (generation->abandoned || drain_.over()) {
      end(generation, Reply{.finish = Finish::kCancelled});
      return true;
    }
    if (generation->problem) {
      if (!blocked) generation->traces_room = take_traces_room(*generation->problem);
      blocked = !generation->traces_room;
    }
    if (blocked && (generation->problem || reasoners_.empty())) return false;
    submit(engine, generation);
    return true;
  });
}

Budget::Lease Dispatcher::take_traces_room(const ServedProblem& problem) {
  const Budget::Lease left_for_others = replies_.try_take(limits_.reply_reserve.count());
  Budget::Lease room = left_for_others ? replies_.try_take(problem.running_heap().count()) : Budget::Lease();
  if (!room && reasoners_.empty()) replies_.reclaim();
  return room;
}

void Dispatcher::submit(Engine& engine, const std::shared_ptr<Generation>& generation) {
  generation->relation = history_.add(generation->number, generation->prompt());
  Request request = generation->start(replies_, [this] { return !drain_.over(); });
  if (generation->problem) {
    reasoners_.emplace_back(engine, generation, std::move(request));
    return;
  }
  // An engine that has failed keeps its callbacks, and may outlive the budgets that a generation has leases of.
  const auto on_done = [this, weak = std::weak_ptr(generation)](const Result<Reply>& reply) {
    if (const std::shared_ptr<Generation> done = weak.lock()) end(done, reply);
  };
  const Result<RequestId> id = engine.submit(std::move(request), on_done);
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
  if (generation->wait_for_end(0ms)) return;  // an engine that has failed may tell of it twice
  const Outcome& outcome = generation->settle(reply);
  const std::lock_guard lock(mutex_);
  const bool cancelled = outcome.error && outcome.error->kind == ErrorKind::kCancelled;
  ++(cancelled ? activity_.cancelled : outcome.error ? activity_.failed : activity_.completed);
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
  if (drain_.begun()) return false;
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
