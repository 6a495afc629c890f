#pragma once

#include <list>

#include "server/generation.h"
#include "server/prompt_history.h"

namespace plimsoll::server {

struct Activity {
  struct Progress {
    uint64_t number;
    uint32_t prompt_tokens, prompt_tokens_done, reply_tokens;
  };

  std::vector<Progress> requests;
  // Of the requests that have ended.
  uint64_t completed = 0, cancelled = 0, failed = 0;
  uint64_t prompt_tokens = 0, cached_tokens = 0, reply_tokens = 0;
  double prefill_seconds = 0, decode_seconds = 0;
  double last_prefill_speed = 0;  // in tokens a second
};

// The requests of all models, in progress and past. For any thread.
class Ledger {
 public:
  void begin(std::shared_ptr<Generation> generation);
  // How its prompt differs from the latest ones.
  std::string relate(const Generation& generation);
  // Counts it, and only then tells its connection, so that a client that has its reply finds it among the counts.
  void end(const std::shared_ptr<Generation>& generation, const Outcome& outcome);
  // For work that is no generation.
  void count(uint32_t prompt_tokens, const Outcome& outcome);

  Activity activity() const;
  // About how long until a place comes free.
  std::chrono::seconds time_between_replies() const;

 private:
  using Clock = std::chrono::steady_clock;

  void add(uint32_t prompt_tokens, const Outcome& outcome);

  mutable std::mutex mutex_;
  PromptHistory history_;
  std::list<std::shared_ptr<Generation>> unfinished_;
  Activity activity_;
  Clock::time_point last_end_;
};

}  // namespace plimsoll::server
