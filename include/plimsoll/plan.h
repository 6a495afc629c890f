// Every byte that a workload will need, worked out from a model's headers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plimsoll/bytes.h"
#include "plimsoll/chat.h"
#include "plimsoll/kv_type.h"

namespace plimsoll {

inline constexpr uint32_t kMostDrafts = 63;

class Cluster;
class Model;
struct Request;

struct PlanItem {
  std::string name;
  Bytes bytes;
};

// What is left out is chosen by the plan.
struct Options {
  std::optional<Bytes> memory;          // the limit; 90% of what the machine has free
  std::optional<Bytes> machine_memory;  // plan for a machine with this much, all of it free
  std::optional<uint32_t> context;      // tokens per sequence; the longest that fits, up to 32,768
  uint32_t parallel = 1;                // the most requests that run at once
  std::optional<uint32_t> chunk;        // the most rows computed at once; it shrinks where memory is short
  std::optional<uint32_t> threads;      // the performance cores that affinity and quota allow
  KvTypes kv_types;
  std::optional<Bytes> max_buffer;    // bounds every working buffer
  std::optional<Bytes> expert_cache;  // caps the expert cache
  uint32_t pinned_experts = 0;        // this many of the most used are never evicted
  std::optional<uint32_t> draft;      // tokens to guess ahead, up to kMostDrafts; as many as pay
  Bytes reserve;                      // a margin that is left unused
  std::optional<Bytes> prefix_cache;  // a quarter of the pool, and always the latest conversation
  uint32_t prefix_entries = 64;
  std::optional<std::string> cache_dir;  // where prefixes are also kept on disk
  std::optional<Bytes> cache_dir_size;   // what the folder was last given, or 16 GiB
  // With neither of these, no GPU is used.
  std::optional<Bytes> gpu_memory;  // its limit; 90% of what it has free, or half of `memory` if it shares that
  std::optional<std::string> gpu;   // its index in list_gpus(), or a part of its name; the best that is no software
  // The calling program's own memory, to be counted within the limit: as lines, and as more heap reserve.
  std::vector<PlanItem> host_items;
  Bytes host_heap;
  // A sparse-attention model without its indexer's weights attends to every token, past the context where that is
  // exact.
  bool dense_attention = false;
  // With several machines (cluster.h): how many, and for loading the way to the others, which outlives the engine.
  uint32_t ranks = 1;
  Cluster* cluster = nullptr;
};

struct Plan {
  struct GpuParts;

  // Why the workload cannot run, and which settings would fit. The items are then those of its smallest form.
  std::optional<Error> refusal;
  std::vector<std::string> warnings;
  Options options;  // as given, with memory, context, chunk, threads and any GPU filled in

  std::vector<PlanItem> items;  // they sum to `planned`
  Bytes planned;
  Bytes limit;
  Bytes machine;
  Bytes min_memory;  // the least limit that would run
  // The limits at which speed changes: from these on, no dense weight streams in a short chat, none does with a full
  // context, and nothing does at all.
  Bytes dense_memory, full_dense_memory, resident_memory;
  uint32_t max_context = 0;  // the longest context that fits the limit
  Bytes largest_buffer;      // among the working buffers of a step

  // Context pages, step scratch, cached prefixes and experts share this much. Whatever the others leave unused at any
  // moment caches experts. With `pools_dense`, the dense matrices share it too, and come before spare experts.
  Bytes pool;
  Bytes pool_for_all;   // the least pool in which `parallel` sequences fill their contexts at once
  Bytes heap;           // the part of `planned` that is held on the heap, or reserved for it
  Bytes experts;        // all of the model's routed experts
  bool embeds = false;  // it is an embedding model's, which takes no Request
  bool all_resident = false;
  bool pools_dense = false;
  Bytes dense_working_set;  // the least of the pool that they then take
  uint32_t span = 0;        // while weights stream, up to this many tokens of a prompt share one reading of them
  uint32_t drafts = 0;      // the most tokens that the MTP layer guesses in a step; with none, it is not loaded

  std::string gpu_name;             // empty if none is used
  std::vector<PlanItem> gpu_items;  // they sum to `gpu_planned`
  Bytes gpu_planned;
  std::vector<std::string> left_to_cpu;
  std::shared_ptr<const GpuParts> gpu_parts;  // for Plimsoll's own layers

  bool fits() const { return !refusal; }
};

// An error means options that make no sense; a workload that does not fit is a plan with a refusal. A GPU
// that the options ask for is opened and tested, and then stays open.
Result<Plan> make_plan(const Model& model, const Options& options);

// In tokens, whatever the memory.
uint32_t longest_context(const Model& model, const Options& options);

// What Engine::submit() would refuse, such as a prompt and a reply that cannot share the planned context, found
// before any weight is read.
Status check_request(const Plan& plan, const Request& request);
// The same for Engine::embed().
Status check_text(const Plan& plan, std::span<const Token> text);

}  // namespace plimsoll
