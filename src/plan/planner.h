#pragma once

#include "base/machine.h"
#include "model/spec.h"
#include "plimsoll/plan.h"

namespace plimsoll {

struct TestedGpu;

// What the layers that the plan cannot see take for a model.
struct TextCost {
  Bytes held;      // on the heap: tokenizer, template, catalogue
  Bytes opening;   // the most heap while it was being opened
  Bytes sampling;  // the sampler's scratch
};

// Pure: no I/O and no weights. Planning a plan's own options again gives the same bytes.
Result<Plan> plan_workload(const ModelSpec& spec, TextCost text, const Options& options, const MachineLimits& machine,
                           const TestedGpu* gpu = nullptr);

// For a rank above 0. Its pool is its expert cache.
Result<Plan> plan_worker(const ModelSpec& spec, TextCost text, const Options& options, const MachineLimits& machine);

// The model's own, or without its indexer's weights the longest at which dense attention gives the same.
uint32_t longest_context(const ModelSpec& spec, const Options& options);

// Refuses a prompt and a reply that cannot share the planned context. With no `max_tokens`, one token must fit.
Status check_context(const Plan& plan, size_t prompt_tokens, std::optional<uint32_t> max_tokens);

// The most requests that may wait for a place, which the heap reserve allows for.
inline uint32_t queue_capacity(const Options& options) { return 8 * options.parallel; }

}  // namespace plimsoll
