#pragma once

#include <list>

#include "plimsoll/engine.h"
#include "server/drain.h"
#include "server/ledger.h"
#include "server/limits.h"
#include "server/reasoner.h"
#include "server/turns.h"

namespace plimsoll::server {

using Generations = std::list<std::shared_ptr<Generation>>;

// What the dispatchers of all models share.
struct Commons {
  const Limits& limits;
  Drain& drain;
  Budget replies;
  Ledger ledger;
  Turns processors;  // each engine has threads for all of them, so one steps at a time
};

// Carries requests from the connections to the thread that drives one engine.
class Dispatcher {
 public:
  explicit Dispatcher(Commons& commons) : commons_(commons) {}

  // Returns when it has drained or been closed. After an error every request has been ended, and the engine must not be
  // used again.
  Status run(Engine& engine);

  // The rest are for any thread.
  void close();
  // False if it is stopping.
  bool enqueue(Generations generations);
  // A drain waits for the errands of whoever holds this. Null if it is stopping.
  std::shared_ptr<void> admit_errands();
  // Waits until the engine's thread has done it, between two steps.
  Status run_errand(FunctionRef<Status(Engine&)> work);
  bool is_idle() const;
  Statistics statistics() const;  // as of the last step

 private:
  struct Errand {
    FunctionRef<Status(Engine&)> work;
    std::optional<Status> outcome;
  };

  void drive(Engine& engine);
  bool step(Engine& engine);
  void end_all(const Error& error);
  void submit_waiting(Engine& engine);
  Budget::Lease take_traces_room(const ServedProblem& problem);
  void submit(Engine& engine, const std::shared_ptr<Generation>& generation);
  void advance_reasoners();
  void end(const std::shared_ptr<Generation>& generation, const Result<Reply>& reply);

  Commons& commons_;
  Generations waiting_;  // for room for their replies, or for another to end
  std::list<Reasoner> reasoners_;

  mutable std::mutex mutex_;
  std::condition_variable arrived_, errand_done_;
  Generations arrivals_, unfinished_;
  std::list<Errand*> errands_;
  uint32_t admitted_ = 0;
  bool closed_ = false;
  Statistics statistics_;
};

}  // namespace plimsoll::server
