// Answers a file of requests in OpenAI's batch format, as many at once as the plan allows.
#pragma once

#include <atomic>

#include "server/host.h"

namespace plimsoll::server {

struct BatchFiles {
  std::string input, output;
};

struct BatchSurvey {
  uint64_t requests = 0;
  std::optional<uint32_t> context;  // that is sure to be enough, if every request bounds its reply
  Bytes heap;                       // for Options::host_heap
};

Result<BatchSurvey> survey_batch(const BatchFiles& files);

struct BatchProgress {
  uint64_t answered = 0, failed = 0;
  uint64_t earlier = 0;  // answered by an earlier run
  uint64_t foreign = 0;  // earlier results that are for no line of this input
  uint64_t reply_tokens = 0;

  uint64_t done() const { return answered + failed + earlier; }
};

// `stop` may be set by a signal. `show` is called on any thread, one at a time.
Result<BatchProgress> run_batch(const BatchFiles& files, ServerPlan plan, Host host, const std::atomic<bool>& stop,
                                FunctionRef<void(const BatchProgress&)> show);

}  // namespace plimsoll::server
