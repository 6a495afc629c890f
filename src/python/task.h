#pragma once

#include <atomic>
#include <mutex>
#include <variant>

#include "plimsoll/chat_request.h"
#include "plimsoll/reason.h"

namespace plimsoll::python {

struct Floats {
  std::vector<float> values;
};

struct Planned {
  std::string name, family;
  uint32_t vocabulary_size = 0, embedding_size = 0;
  Sampling sampling, reason_sampling;
  Plan plan;
  Bytes read_per_token;
};

struct Reasoned {
  ReasonResult result;
  std::vector<std::vector<TraceText>> texts;  // of the rounds, and then of the aggregation if there is one
};

using Value =
    std::variant<std::monostate, uint64_t, std::string, std::vector<Token>, Floats, Planned, ChatReply, Reasoned>;

// A call from Python, which the worker's thread carries out. Python waits for news by polling a descriptor, so the GIL
// is free meanwhile and Ctrl-C works as it does anywhere.
class Task {
 public:
  struct News {
    std::vector<ReplyEvent> events;
    std::vector<std::string> warnings;
    std::optional<Error> error;
    Value value;
    bool ended = false;
  };

  Task();
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task();

  int descriptor() const { return descriptor_; }  // -1 if the system had none
  // All since the last call.
  News take();

  void tell(ReplyEvent event);
  void warn(std::string message);
  // Only the first call counts.
  void end(Result<Value> outcome);

  std::atomic<bool> cancelled = false;
  std::atomic<uint64_t> prompt_tokens = 0, downloaded = 0, to_download = 0;

 private:
  void wake() const;

  const int descriptor_;
  std::mutex mutex_;
  News news_;
  bool has_ended_ = false;
};

}  // namespace plimsoll::python
