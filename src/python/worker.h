#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <list>
#include <map>

#include "base/thread.h"
#include "python/task.h"

namespace plimsoll::python {

// All that belongs to one model. Only the worker's thread touches it.
struct Session {
  std::string source;
  OpenOptions opening;
  std::optional<Model> model;
  Plan plan;
  std::optional<Engine> engine;
  std::map<uint64_t, Sequence> sequences;
};

// A thread for one model, which never touches Python. It runs calls in order, and steps the engine between them.
class Worker {
 public:
  // Gives nothing if it has submitted a request, which will end the task.
  using Work = std::function<std::optional<Result<Value>>(Session&, const std::shared_ptr<Task>&)>;

  static Result<std::shared_ptr<Worker>> start();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // One that `submits` waits here until the engine's queue has room. The task may be null.
  void post(std::shared_ptr<Task> task, Work work, bool submits = false);
  // Ends every task, and frees the model. Then it ends this task too, which may be null.
  void close(std::shared_ptr<Task> task);

 private:
  struct Call {
    std::shared_ptr<Task> task;
    Work work;
    bool submits;
  };

  Worker() = default;
  ~Worker();
  bool is_in_child() const;
  void serve();
  void drive(Session& session);
  void run(Session& session, const Call& call);

  pid_t process_ = 0;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::list<Call> calls_;
  std::list<std::weak_ptr<Task>> begun_;
  std::list<std::shared_ptr<Task>> closers_;
  std::optional<Error> ending_;
  bool has_ended_ = false;
  std::vector<std::string> warnings_;  // of the engine, for the next task
  Thread thread_;
};

}  // namespace plimsoll::python
