// Markovian RSA (recursive self-aggregation): rounds of sampled traces, in which each trace sees only the problem and
// the ends of a few traces of the round before. However long the model thinks in all, its context stays bounded.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plimsoll/engine.h"

namespace plimsoll {

struct ReasonSettings {
  uint32_t rounds = 2;                  // with round 0, which sees only the problem
  uint32_t parallel = 2;                // traces in a round
  std::optional<uint32_t> subsample;    // tails that a trace sees; 4, or all if there are fewer
  uint32_t chunk_tokens = 16384;        // the longest trace
  std::optional<uint32_t> tail_tokens;  // what is kept of a trace; 4,096, or half the chunk if that is less

  // These change how many traces run at once, and never a token.
  std::optional<uint32_t> width;  // the most; all of a round
  double memory_fraction = 1;     // the share of the limit to keep within
  bool auto_serial = true;        // where memory is short, run fewer at once instead of refusing
};

// "default-16gb", "paper-16k" or "paper-headline-40k".
Result<ReasonSettings> reason_preset(std::string_view name);

// The tokens of the longest trace.
struct ReasonContext {
  uint64_t prompt = 0;  // the problem, in the chat template
  uint64_t tails = 0;
  uint64_t chunk = 0;
  uint64_t wording = 0;  // what the aggregation prompt adds around the problem and the tails

  uint64_t total() const { return prompt + tails + chunk + wording; }
};

// A problem with its prompts tokenized. Copies are cheap and safe to share between threads.
class Problem {
 public:
  struct Parts;

  // The last message, which is the user's, states the problem. Every trace sees the others too.
  static Result<Problem> prepare(const Model& model, std::span<const Message> messages, const ReasonSettings& settings);
  explicit Problem(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  const ReasonSettings& settings() const;  // with nothing left out
  ReasonContext context() const;

  const Parts& parts() const { return *parts_; }  // for Plimsoll's own layers

 private:
  std::shared_ptr<const Parts> parts_;
};

struct MemoryDecision {
  bool fits = false;
  uint32_t width = 1;   // traces at once
  bool serial = false;  // whether that is fewer than a round has
  Bytes estimate;       // at that width, with every trace at its longest
  Bytes limit;
  Bytes threshold;  // the limit times memory_fraction; an estimate of exactly this much fits
};

struct ReasonPlan {
  // Load the engine with its options. Its refusal is either guard's, and its min_memory is for one trace at a time.
  Plan plan;
  MemoryDecision memory;
};

// Applies the context guard and the memory guard, from the headers alone. `options.context` is only an upper bound, and
// `options.parallel` is replaced.
Result<ReasonPlan> plan_reasoning(const Problem& problem, const Options& options);

struct Trace {
  std::vector<Token> tokens;    // with the end-of-turn token, if one ended it
  std::vector<uint32_t> tails;  // which traces of the round before it saw, ascending
  std::optional<std::string> answer;
  Finish finish = Finish::kCancelled;
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;
};

struct ReasonProgress {
  uint32_t round = 0;  // the final aggregation counts as one more
  uint32_t traces = 0;
  uint32_t traces_done = 0;
  uint64_t round_tokens = 0;
  uint64_t tokens = 0;  // generated in all rounds
};

struct ReasonRequest {
  Sampling sampling;
  bool ignore_eos = false;

  std::function<void(const ReasonProgress&)> on_progress;  // between steps
  std::function<void(uint32_t round, uint32_t index, const Trace&)> on_trace;
  std::function<bool()> keep_going;  // before each layer of each step; false cancels
};

struct ReasonResult {
  // The commonest answer of the last round. Failing that, the final aggregation's answer, or else what it wrote.
  std::string answer;
  uint32_t votes = 0;  // for the answer; none if it is the final aggregation's
  std::vector<std::vector<Trace>> rounds;
  std::vector<double> round_seconds;
  std::optional<Trace> aggregation;
  MemoryDecision memory;
  uint64_t tokens = 0;     // generated in all
  bool cancelled = false;  // the answer, if any, is then that of the latest round with a majority
};

// Applies both guards to the engine as it was loaded, and runs the rounds. The same seed gives the same traces at any
// width. Peak memory keeps to the plan if that came from plan_reasoning() for this problem.
Result<ReasonResult> reason(Engine& engine, const Problem& problem, ReasonRequest request);

struct TraceText {
  std::string reasoning;  // what a thinking model wrote before its reply
  std::string reply;
};

TraceText text_of(const Problem& problem, const Trace& trace);

}  // namespace plimsoll
