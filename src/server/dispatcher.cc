#include "server/dispatcher.h"

#include <utility>

#include "base/errors.h"
#include "server/failure.h"

namespace plimsoll::server {

using namespace std::chrono_literals;

// What an exception leaves of a step is unknown, so the server ends rather than go on from there.
Status Dispatcher::run(Engine& engine) try {
  drive(engine);
  end_all(shutting_down());
  engine.flush();
  return {};
} catch (const std::exception& exception) {
  commons_.drain.end_now();
  const bool for_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  const Error error = failed("the engine has failed ({}); start the server again",
                             for_memory ? "it needed more heap than the plan has" : exception.what());
  end_all(error);
  return error;
}

void Dispatcher::end_all(const Error& error) {
  reasoners_.clear();
  std::unique_lock lock(mutex_);
  closed_ = true;
  for (Errand* errand : std::exchange(errands_, {})) errand->outcome = error;
  errand_done_.notify_all();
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
  Drain& drain = commons_.drain;
  while (true) {
    submit_waiting(engine);
    advance_reasoners();
    const bool stepped = step(engine);
    std::unique_lock lock(mutex_);
    statistics_ = engine.statistics();
    if (unfinished_.empty() && (closed_ || (drain.begun() && (admitted_ == 0 || drain.over())))) return;
    // A signal handler cannot notify, so this wakes by itself.
    const auto has_news = [&] { return !arrivals_.empty() || !errands_.empty() || closed_; };
    if (!stepped) arrived_.wait_for(lock, waiting_.empty() ? 100ms : 5ms, has_news);
    waiting_.splice(waiting_.end(), arrivals_);
  }
}

bool Dispatcher::step(Engine& engine) {
  std::unique_lock turn(commons_.processors, std::defer_lock);
  if (!is_idle()) turn.lock();
  std::unique_lock lock(mutex_);
  Errand* errand = errands_.empty() || !turn ? nullptr : errands_.front();
  lock.unlock();
  if (errand == nullptr) return engine.step();
  Status outcome = errand->work(engine);
  lock.lock();
  errand->outcome = std::move(outcome);
  errands_.pop_front();
  errand_done_.notify_all();
  return true;
}

// Only Markovian RSA needs room before it starts, since it can show nothing until all of its traces are written. Such
// requests start in order. While one waits for another to end, plain requests pass it, which does not delay it.
// Otherwise it is waiting for them, and no more may start.
void Dispatcher::submit_waiting(Engine& engine) {
  bool blocked = false;
  waiting_.remove_if([&](const std::shared_ptr<Generation>& generation) {
    if (generation->abandoned || commons_.drain.over()) {
      end(generation, Reply{.finish = Finish::kCancelled});
      return true;
    }
    if (const auto earlier = generation->after.lock(); earlier && !earlier->has_ended()) return false;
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
  const Budget::Lease left_for_others = commons_.replies.try_take(commons_.limits.reply_reserve.count());
  Budget::Lease room = left_for_others ? commons_.replies.try_take(problem.running_heap().count()) : Budget::Lease();
  if (!room && reasoners_.empty()) commons_.replies.reclaim();
  return room;
}

void Dispatcher::submit(Engine& engine, const std::shared_ptr<Generation>& generation) {
  generation->relation = commons_.ledger.relate(*generation);
  Request request = generation->start(commons_.replies, [this] { return !commons_.drain.over(); });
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

void Dispatcher::end(const std::shared_ptr<Generation>& generation, const Result<Reply>& reply) {
  if (generation->has_ended()) return;  // an engine that has failed may tell of it twice
  commons_.ledger.end(generation, generation->settle(reply));
  const std::lock_guard lock(mutex_);
  unfinished_.remove(generation);
}

void Dispatcher::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  arrived_.notify_one();
}

bool Dispatcher::enqueue(Generations generations) {
  const std::lock_guard lock(mutex_);
  if (closed_ || commons_.drain.begun()) return false;
  Generations unfinished = generations;
  for (const std::shared_ptr<Generation>& generation : generations) commons_.ledger.begin(generation);
  arrivals_.splice(arrivals_.end(), generations);
  unfinished_.splice(unfinished_.end(), unfinished);
  arrived_.notify_one();
  return true;
}

std::shared_ptr<void> Dispatcher::admit_errands() {
  {
    const std::lock_guard lock(mutex_);
    if (closed_ || commons_.drain.begun()) return {};
    ++admitted_;
  }
  return {this, [](Dispatcher* self) {
            const std::lock_guard lock(self->mutex_);
            --self->admitted_;
          }};
}

Status Dispatcher::run_errand(FunctionRef<Status(Engine&)> work) {
  Errand errand{work};
  std::unique_lock lock(mutex_);
  if (closed_) return shutting_down();
  errands_.push_back(&errand);
  arrived_.notify_one();
  errand_done_.wait(lock, [&] { return errand.outcome.has_value(); });
  return *errand.outcome;
}

bool Dispatcher::is_idle() const {
  const std::lock_guard lock(mutex_);
  return unfinished_.empty() && errands_.empty();
}

Statistics Dispatcher::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

}  // namespace plimsoll::server
