#include "python/worker.h"

#include <unistd.h>

#include <utility>

#include "base/errors.h"

namespace plimsoll::python {
namespace {

constexpr Bytes kStack = MiB(1);  // what a plan counts for its caller

Error closed() { return bad_usage("the model has been closed; load it again"); }
Error forked() { return bad_usage("a model does not survive a fork; load it in the process that uses it"); }

}  // namespace

// A forked child has the worker without its thread, and perhaps with its mutex held, so there it is left as it is.
Result<std::shared_ptr<Worker>> Worker::start() {
  const std::shared_ptr<Worker> worker(new Worker(), [](Worker* last) {
    if (!last->is_in_child()) delete last;
  });
  worker->process_ = getpid();
  TRY_ASSIGN(worker->thread_,
             Thread::start({"to run the model", kStack, true}, [self = worker.get()] { self->serve(); }));
  return worker;
}

Worker::~Worker() {
  close(nullptr);
  thread_.join();
}

bool Worker::is_in_child() const { return getpid() != process_; }

void Worker::post(std::shared_ptr<Task> task, Work work, bool submits) {
  if (is_in_child()) return task ? task->end(forked()) : void();
  const std::lock_guard lock(mutex_);
  if (ending_) return task ? task->end(*ending_) : void();
  calls_.push_back({std::move(task), std::move(work), submits});
  posted_.notify_one();
}

void Worker::close(std::shared_ptr<Task> task) {
  if (is_in_child()) return task ? task->end(Value()) : void();
  const std::lock_guard lock(mutex_);
  if (has_ended_) return task ? task->end(Value()) : void();
  if (task) closers_.push_back(std::move(task));
  ending_ = ending_.value_or(closed());
  for (const std::weak_ptr<Task>& weak : begun_) {
    if (const std::shared_ptr<Task> running = weak.lock()) {
      running->end(*ending_);
      running->cancelled = true;
    }
  }
  posted_.notify_one();
}

void Worker::serve() {
  std::optional<Error> failure;
  try {
    Session session;
    drive(session);
    if (session.engine) session.engine->flush();
  } catch (const std::exception& error) {
    failure = failed("the engine has failed ({}); load the model again", error.what());
  }
  const std::lock_guard lock(mutex_);
  if (failure) ending_ = failure;
  has_ended_ = true;
  for (const Call& call : calls_) begun_.push_back(call.task);
  for (const std::weak_ptr<Task>& weak : begun_) {
    if (const std::shared_ptr<Task> task = weak.lock()) task->end(*ending_);
  }
  calls_.clear();
  for (const std::shared_ptr<Task>& task : std::exchange(closers_, {})) task->end(Value());
}

void Worker::drive(Session& session) {
  for (bool is_busy = false;; is_busy = session.engine && session.engine->step()) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return is_busy || ending_ || !calls_.empty(); });
    for (auto next = calls_.begin(); !ending_ && next != calls_.end();) {
      if (next->submits && session.engine->statistics().waiting >= session.plan.options.parallel) {
        ++next;
        continue;
      }
      const Call call = std::move(*next);
      next = calls_.erase(next);
      begun_.remove_if([](const std::weak_ptr<Task>& task) { return task.expired(); });
      begun_.push_back(call.task);
      lock.unlock();
      run(session, call);
      lock.lock();
      if (!call.submits) break;  // replies get a step between long calls
    }
    if (ending_) return;
  }
}

void Worker::run(Session& session, const Call& call) {
  if (call.task && call.task->cancelled) return call.task->end(cancelled());
  std::optional<Result<Value>> outcome = call.work(session, call.task);
  if (session.engine) session.engine->on_warning([this](std::string_view message) { warnings_.emplace_back(message); });
  if (!call.task) return;
  for (std::string& warning : std::exchange(warnings_, {})) call.task->warn(std::move(warning));
  if (outcome) call.task->end(*std::move(outcome));
}

}  // namespace plimsoll::python
