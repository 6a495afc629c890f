// A loaded model that keeps to its plan. An engine and its sequences are used by one thread at a time, and their
// callbacks must not call back into it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "plimsoll/model.h"
#include "plimsoll/plan.h"
#include "plimsoll/request.h"
#include "plimsoll/sequence.h"

namespace plimsoll {

enum class RequestId : uint64_t {};

// Tokens to add to a sequence.
struct Feed {
  Sequence& sequence;
  std::span<const Token> tokens;
  uint32_t logit_tokens = 1;  // how many of the last tokens' logits are wanted
};

struct Statistics {
  uint64_t expert_demands = 0;
  uint64_t expert_hits = 0;
  Bytes read;  // from the model's files, since loading began
  Bytes cache_dir_read, cache_dir_written;
  uint64_t computed_tokens = 0;
  uint64_t pauses = 0;  // times that a request gave up its pages to an older one
  uint64_t drafted = 0;
  uint64_t accepted = 0;  // of the drafted tokens
  uint32_t running = 0;
  uint32_t waiting = 0;
  // The pool as it is used now. A page that the prefix cache shares counts as context.
  Bytes context, prefixes, scratch, experts;
  Bytes dense;       // only if the plan pools them
  Bytes gpu_memory;  // allocated there, without the driver's own
  uint64_t gpu_launches = 0, gpu_submissions = 0;
  uint64_t gpu_experts = 0;  // times that one was computed there

  // The share of demands that took no read; 1 if there were none.
  double expert_hit_rate() const {
    return expert_demands == 0 ? 1 : static_cast<double>(expert_hits) / static_cast<double>(expert_demands);
  }
};

class Engine {
 public:
  struct Parts;
  // Returning false cancels.
  using LoadProgress = std::function<bool(Bytes done, Bytes total)>;
  using LogitsHandler = std::function<void(size_t feed, uint32_t token, std::span<const float> logits)>;
  using WarningHandler = std::function<void(std::string_view message)>;

  // Plans, refuses what does not fit, and only then reads weights.
  static Result<Engine> load(const Model& model, const Options& options, const LoadProgress& progress = {});
  // Loads with the limit, context, chunk, threads and drafts that `plan` chose, whatever is free by then. The plan is
  // this model's, perhaps from its headers on the hub.
  static Result<Engine> load_planned(const Model& model, const Plan& plan, const LoadProgress& progress = {});

  explicit Engine(std::unique_ptr<Parts> parts);
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  // With a cache_dir, it first saves what its requests have computed, and waits as flush() does. The memory is
  // freed once its sequences are gone too.
  ~Engine();

  const Plan& plan() const;
  Statistics statistics() const;
  // Any GPU, the instruction set and the way of reading the disk, for people.
  std::string method() const;
  // Told of trouble that fails no request, such as a cache_dir whose disk is full, from step() or flush().
  void on_warning(WarningHandler handler);

  // Runs one request to its end, and any submitted ones meanwhile.
  Result<Reply> generate(Request request);

  // Queues a request, or refuses it at once if it could never finish or the queue is full. `on_done` is called exactly
  // once, from step() or cancel(), unless the engine is destroyed first.
  Result<RequestId> submit(Request request, std::function<void(Result<Reply>)> on_done);
  // Advances all running requests together by one forward step, leaving out those that wait for the cache_dir. Where
  // weights stream, a long prompt goes on for about a second instead. False if there is no request.
  bool step();
  // Frees the request's memory at once; what it has computed stays in the prefix cache.
  void cancel(RequestId id);
  // Prefixes are written to the cache_dir in the background. This waits for them, unless the folder hangs.
  void flush();

  // For an embedding model, with texts from Vocabulary::embedding_input(). Gives a row of Model::embedding_size()
  // floats for each, of length 1. `keep_going` is called before each layer, and returning false cancels.
  Result<std::vector<float>> embed(std::span<const std::vector<Token>> texts,
                                   const std::function<bool()>& keep_going = {});

  Sequence new_sequence();
  // Adds tokens to distinct sequences as one batch. On any error, all of them are as they were.
  Status evaluate(std::span<const Feed> feeds, const LogitsHandler& on_logits = {});

  Parts& parts() { return *parts_; }  // for Plimsoll's own layers

 private:
  std::shared_ptr<Parts> parts_;
};

// Scales it to length 1, as is needed after cutting an embedding short.
void normalize(std::span<float> embedding);

// For benchmarks, while no engine runs: makes the process use a lesser instruction set, such as "AVX2".
Status choose_instruction_set(std::string_view name);

}  // namespace plimsoll
