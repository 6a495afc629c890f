#pragma once

#include <map>

#include "base/stopwatch.h"
#include "plimsoll/reason.h"

namespace plimsoll {

// One problem on its way through an engine, which it may share with other requests.
class Rounds {
 public:
  // The most heap that its traces and its result take.
  static Bytes heap_bytes(const Problem& problem);

  Rounds(Engine& engine, Problem problem, ReasonRequest request, const MemoryDecision& memory);
  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;
  ~Rounds() { cancel_running(); }

  // Call it before each step of the engine: it submits the traces that are due. False once all has ended.
  bool advance();
  Result<ReasonResult> take_result();

 private:
  bool aggregating() const { return progress_.round == problem_.settings().rounds; }
  Trace& trace(uint32_t index) { return aggregating() ? *result_.aggregation : result_.rounds.back()[index]; }
  void begin_round();
  bool end_round();
  Status submit(uint32_t index);
  void record(uint32_t index, Result<Reply> reply);
  void cancel_running();
  void settle_answer();

  Engine& engine_;
  const Problem problem_;
  const ReasonRequest request_;
  ReasonResult result_;
  std::optional<Error> error_;
  ReasonProgress progress_;
  uint32_t submitted_ = 0;  // of this round
  std::map<uint32_t, RequestId> running_;
  Stopwatch round_clock_;
};

// Which `count` distinct traces of `parallel` this one sees. It depends on the seed and the trace's number alone.
std::vector<uint32_t> draw_tails(uint64_t seed, uint32_t trace_number, uint32_t parallel, uint32_t count);

// The trace that gave the answer of a result that was not cancelled.
const Trace& deciding_trace(const ReasonResult& result);

}  // namespace plimsoll
