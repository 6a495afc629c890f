#pragma once

#include <atomic>

#include "base/json_writer.h"
#include "plimsoll/reason.h"
#include "server/json_input.h"

namespace plimsoll::server {

// The `reason` field of a chat completion.
ReasonSettings read_reason_settings(const Field& field, std::optional<uint32_t> max_tokens);

// A request for Markovian RSA, from its admission to its reply.
struct ServedProblem {
  explicit ServedProblem(Problem prepared) : problem(std::move(prepared)) {}

  // For its traces, and for the prompts of those that wait in the engine's queue.
  Bytes running_heap() const;

  // For the connection's thread: the first at any time, the second once the generation has ended well.
  void write_progress(JsonWriter& json) const;
  void write_result(JsonWriter& json) const;

  const Problem problem;
  MemoryDecision memory;
  std::atomic<uint32_t> round = 0, traces_done = 0;
  std::atomic<uint64_t> tokens = 0;
  ReasonResult result;
};

}  // namespace plimsoll::server
