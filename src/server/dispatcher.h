#pragma once

#include <list>

#include "plimsoll/engine.h"
#include "server/drain.h"
#include "server/generation.h"
#include "server/limits.h"
#include "server/prompt_history.h"
#include "server/reasoner.h"

namespace plimsoll::server {

// What the engine has done and is doing.
struct Activity {
  struct Progress {
    uint64_t number;
    uint32_t prompt_tokens, prompt_tokens_done, reply_tokens;
  };

  Statistics engine;  // as of its last step
  std::vector<Progress> requests;
  // Of the requests that have ended.
  uint64_t completed = 0, cancelled = 0, failed = 0;
  uint64_t prompt_tokens = 0, cached_tokens = 0, reply_tokens = 0;
  double prefill_seconds = 0, decode_seconds = 0;
  double last_prefill_speed = 0;  // in tokens a second
};

// Carries requests from the connections to the one thread that drives the engine.
class Dispatcher {
 public:
  Dispatcher(const Limits& limits, Drain& drain, Budget::Reclaim reclaim)
      : limits_(limits), drain_(drain), replies_((limits.replies + limits.reply_reserve).count(), std::move(reclaim)) {}

  // Returns when it has drained. After an error every request has been ended, and the engine must not be used again.
  Status run(Engine& engine);

  // For any thread. False if it is stopping.
  bool enqueue(std::shared_ptr<Generation> generation);
  Activity activity() const;
  // About how long until a place comes free.
  std::chrono::seconds time_between_replies() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Generations = std::list<std::shared_ptr<Generation>>;

  void drive(Engine& engine);
  void fail_all(const Error& error);
  void submit_waiting(Engine& engine);
  Budget::Lease take_traces_room(const ServedProblem& problem);
  void submit(Engine& engine, const std::shared_ptr<Generation>& generation);
  void advance_reasoners();
  void end(const std::shared_ptr<Generation>& generation, const Result<Reply>& reply);

  const Limits& limits_;
  Drain& drain_;
  Budget replies_;
  PromptHistory history_;
  Generations waiting_;  // for room in `replies_`
  std::list<Reasoner> reasoners_;

  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  Generations arrivals_, unfinished_;
  Activity activity_;
  Clock::time_point last_end_;
};

}  // namespace plimsoll::server
