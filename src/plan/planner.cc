#include "plan/planner.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/search.h"
#include "plan/costs.h"
#include "plan/gpu_plan.h"
#include "plimsoll/request.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr uint32_t kShortestDefaultContext = 256;  // less would hardly hold a question and its answer
constexpr uint32_t kLongestDefaultText = 8192;     // for embeddings
constexpr uint32_t kMostThreads = 1024, kMostParallel = 1024, kMostChunk = 65536, kMostPrefixEntries = 65536;
constexpr uint32_t kMostRanks = 256;
constexpr uint32_t kDefaultDrafts = 3;

Status check_range(Setting setting, std::optional<uint32_t> value, uint32_t least, uint32_t most) {
  if (!value || (*value >= least && *value <= most)) return {};
  return bad_usage("{} must lie between {} and {}, not {}", name_of(setting), least, most, *value);
}

Status check_options(const Options& options) {
  if (options.context == 0U) return bad_usage("{} must be at least 1", name_of(Setting::kContext));
  TRY(check_range(Setting::kParallel, options.parallel, 1, kMostParallel));
  TRY(check_range(Setting::kRanks, options.ranks, 1, kMostRanks));
  if (options.ranks > 1 && (options.gpu || options.gpu_memory)) {
    return bad_usage("several machines do not use a GPU; leave out {} and {}", name_of(Setting::kGpu),
                     name_of(Setting::kGpuMemory));
  }
  TRY(check_range(Setting::kChunk, options.chunk, 1, kMostChunk));
  TRY(check_range(Setting::kPrefixEntries, options.prefix_entries, 0, kMostPrefixEntries));
  TRY(check_range(Setting::kDraft, options.draft, 0, kMostDrafts));
  return check_range(Setting::kThreads, options.threads, 1, kMostThreads);
}

Error too_little_memory(const Plan& plan) {
  if (plan.min_memory.overflowed()) return does_not_fit("this workload needs more memory than 64 bits can count");
  std::string remedy = fmt::format("{} {} would fit", name_of(Setting::kMemory), in_whole_mib(plan.min_memory));
  if (plan.min_memory > plan.machine) remedy += fmt::format(" on a larger machine (this one has {})", plan.machine);
  remedy += plan.max_context > 0
                ? fmt::format(", or {} {} within this limit", name_of(Setting::kContext), plan.max_context)
                : "; within this limit, only a smaller model or quantisation";
  return does_not_fit(
      "too little memory: a context of {} tokens needs at least {} ({} bytes), and the limit is {} ({} bytes). {}",
      *plan.options.context, plan.min_memory, plan.min_memory.count(), plan.limit, plan.limit.count(), remedy);
}

std::string describe_cap(const MissingIndexer& missing) {
  return fmt::format(
      "the indexer's weights are missing ({}), so the context is at most {} tokens (index_topk); add them (Colibri's "
      "out-idx-*.safetensors), or use {} for a longer one whose results differ from the model's",
      missing.tensor, missing.top_k, name_of(Setting::kDenseAttention));
}

std::optional<std::string> indexer_warning(const ModelSpec& spec, const Options& options) {
  if (!spec.missing_indexer || options.context.value_or(spec.max_context) <= spec.missing_indexer->top_k) return {};
  if (!options.dense_attention) return describe_cap(*spec.missing_indexer);
  return fmt::format("the indexer's weights are missing ({}), so results differ from the model's beyond {} tokens",
                     spec.missing_indexer->tensor, spec.missing_indexer->top_k);
}

Status check_limits(const Plan& plan, const Costs& costs) {
  const Options& options = plan.options;
  if (plan.limit > plan.machine) {
    return does_not_fit("the limit of {} is above the machine's memory of {}; lower {}", plan.limit, plan.machine,
                        name_of(Setting::kMemory));
  }
  if (options.expert_cache && *options.expert_cache < costs.expert_floor) {
    return does_not_fit("an expert cache of {} is below the {} that one step needs; use {} {} or more",
                        *options.expert_cache, costs.expert_floor, name_of(Setting::kExpertCache),
                        in_whole_mib(costs.expert_floor));
  }
  return {};
}

Status check_fit(const Plan& plan, const Costs& costs) {
  const Options& options = plan.options;
  if (const uint32_t longest = longest_context(costs.spec, options);
      *options.context > longest && longest < costs.spec.max_context) {
    return does_not_fit("a context of {} tokens is too long: {}", *options.context,
                        describe_cap(*costs.spec.missing_indexer));
  }
  if (*options.context > costs.spec.max_context) {
    return does_not_fit("a context of {} tokens is beyond the model's {}; use {} {} or less", *options.context,
                        costs.spec.max_context, name_of(Setting::kContext),
                        plan.max_context > 0 ? plan.max_context : costs.spec.max_context);
  }
  TRY(check_limits(plan, costs));
  if (options.max_buffer && *options.max_buffer < plan.largest_buffer) {
    return does_not_fit("even a chunk of one token needs a buffer of {0}, and {1} is {2}; use {1} {3} or more",
                        plan.largest_buffer, name_of(Setting::kMaxBuffer), *options.max_buffer,
                        plan.largest_buffer.count());
  }
  if (plan.min_memory > plan.limit || plan.min_memory.overflowed()) return too_little_memory(plan);
  return {};
}

Bytes largest_buffer(const Costs& costs, uint32_t rows, uint32_t span = 0) {
  return std::max(costs.scratch(rows, span).largest_buffer, costs.sampling);
}

uint32_t wanted_chunk(const Options& options, uint32_t context) {
  return static_cast<uint32_t>(
      std::min<uint64_t>(options.chunk.value_or(kDefaultChunk), uint64_t{context} * options.parallel));
}

// Other requests wait while a span goes through one sublayer's experts, so that should take about a second.
uint32_t wanted_span(const ModelSpec& spec, const Options& options) {
  constexpr uint64_t kProductsPerThread = 100'000'000'000;
  uint64_t rows = spec.bidirectional ? 0 : std::min(kLongestSpan, *options.context);
  for (const Sublayer& sublayer : spec.trunk) {
    const Experts* experts = sublayer.block.needs().experts;
    if (experts == nullptr || options.parallel == 1) continue;
    const StoredMatrix& down = experts->weights.front().down;
    const uint64_t products = uint64_t{3} * down.rows * down.columns * (experts->used + 1);
    rows = std::min(rows, kProductsPerThread * *options.threads / products);
  }
  return static_cast<uint32_t>(rows);
}

// Gives out what the floor leaves: to dense weights, to longer chunks, to experts, and to other sequences.
void share_the_rest(Plan& plan, const Costs& costs) {
  Options& options = plan.options;
  const uint32_t context = *options.context;
  const Bytes cached_experts = std::min(costs.all_experts, options.expert_cache.value_or(Bytes::max()));
  const Bytes spare_experts = cached_experts - costs.expert_floor;
  const Bytes unused_context = costs.context_bytes(context) - costs.page;
  const Bytes room = plan.limit - total_of(plan.items) + unused_context + costs.verify_scratch;
  const bool streamed = plan.pools_dense || cached_experts < costs.all_experts || spare_experts > room;

  const auto buffers_fit = [&](uint32_t rows, uint32_t span) {
    return largest_buffer(costs, rows, span) <= options.max_buffer.value_or(Bytes::max());
  };
  options.chunk = largest_that(std::max(costs.least_rows, wanted_chunk(options, context)), [&](uint32_t rows) {
    return buffers_fit(rows, 0) && costs.scratch(rows).total - costs.least_scratch <= room;
  });
  plan.span = largest_that(wanted_span(costs.spec, options), [&](uint32_t rows) {
    return buffers_fit(1, rows) && costs.scratch(1, rows).total - costs.least_scratch <= room;
  });

  const Bytes other_contexts = costs.sequence_bytes(context) * (options.parallel - 1);
  // With the floor's two states, these hold a conversation's boundaries, and the ends of its prompt and its reply.
  const Bytes snapshots = options.prefix_cache ? Bytes() : costs.snapshot_bytes(context) * kMostBoundaries;
  const bool spans_for_gpu = costs.spec.gpu.streams_experts;
  const Bytes prefill = costs.scratch(*options.chunk, streamed || spans_for_gpu ? plan.span : 0).total -
                        costs.least_scratch - costs.verify_scratch;
  const std::vector<PlanItem> wanted = {
      {"dense weights (kept)", plan.pools_dense ? costs.dense.full_bytes() - costs.dense.floor_bytes() : Bytes()},
      {fmt::format("prefill scratch ({} tokens)", *options.chunk), prefill},
      {"expert cache (spare)", spare_experts},
      {"context of further sequences", other_contexts},
      {"further state snapshots", snapshots},
      {"prefix cache", options.prefix_cache.value_or(other_contexts + costs.logits + costs.page)}};
  const std::vector<PlanItem> roomy = costs.floor_items(context, Held::kEmbedding);
  plan.all_resident = !streamed && total_of(roomy) + prefill + spare_experts <= plan.limit;
  // The embedding table stays on disk if that is what lets every sequence run at once.
  const Bytes for_all = plan.pool_for_all - plan.pool;
  if (total_of(plan.items) + for_all <= plan.limit && total_of(roomy) + for_all > plan.limit) plan.all_resident = false;
  if (plan.all_resident) {
    plan.items = roomy;
    if (!spans_for_gpu) plan.span = 0;
  }
  plan.largest_buffer = largest_buffer(costs, *options.chunk, plan.span);
  for (const PlanItem& item : wanted) {
    plan.items.push_back({item.name, std::min(item.bytes, plan.limit - total_of(plan.items))});
    plan.pool += plan.items.back().bytes;
  }
}

// Even unused, a context has its reserves, and those must not be what sends dense weights to the disk.
uint32_t default_context(const Costs& costs, Bytes limit, uint32_t shortest, uint32_t longest) {
  const auto keeps_dense = [&](uint32_t tokens) { return costs.least_with_dense(tokens, shortest) <= limit; };
  const bool can_keep = keeps_dense(shortest);
  return std::max(shortest, largest_that(longest, [&](uint32_t tokens) {
                    return can_keep ? keeps_dense(tokens) : costs.least(tokens) <= limit;
                  }));
}

Bytes limit_of(const Options& options, const MachineLimits& machine) {
  return options.memory.value_or(Bytes(options.machine_memory.value_or(machine.available).count() / 10 * 9));
}

Plan blank_plan(const Options& options, const MachineLimits& machine) {
  Plan plan{.options = options,
            .limit = limit_of(options, machine),
            .machine = options.machine_memory.value_or(machine.total)};
  plan.options.memory = plan.limit;
  plan.options.threads = options.threads.value_or(std::min(machine.cpus, kMostThreads));
  return plan;
}

void add_up(Plan& plan, const MachineLimits& machine) {
  std::erase_if(plan.items, [](const PlanItem& item) { return item.bytes == Bytes(); });
  plan.planned = total_of(plan.items);
  const Bytes available = plan.options.machine_memory.value_or(machine.available);
  if (plan.fits() && plan.planned > available) {
    plan.warnings.push_back(fmt::format("the plan takes {}, but only {} is free now", plan.planned, available));
  }
}

Plan plan_for(const ModelSpec& spec, TextCost text, const Options& options, const MachineLimits& machine) {
  Plan plan = blank_plan(options, machine);
  plan.drafts = spec.drafting ? options.draft.value_or(0) : 0;
  const Costs costs(spec, text, plan.options);
  const uint32_t longest = longest_context(spec, options);
  plan.max_context = largest_that(longest, [&](uint32_t tokens) { return costs.least(tokens) <= plan.limit; });
  // The limit must not choose between LongRoPE's rotations, so only a context that was asked for takes the long one.
  const uint32_t longest_default = std::min(spec.pooling ? kLongestDefaultText : kLongestDefaultContext,
                                            spec.long_rope ? spec.long_rope->short_context : longest);
  const uint32_t shortest = options.context.value_or(std::min({longest, longest_default, kShortestDefaultContext}));
  const uint32_t context = options.context
                               ? *options.context
                               : default_context(costs, plan.limit, shortest, std::min(longest, longest_default));
  plan.options.context = context;
  plan.min_memory = costs.least(context);
  const Bytes with_dense = costs.least(context, Held::kDense);
  plan.pools_dense = with_dense > std::max(plan.limit, plan.min_memory);
  plan.items = costs.floor_items(context, plan.pools_dense ? Held::kVectors : Held::kDense);
  if (plan.pools_dense) plan.dense_working_set = costs.dense.floor_bytes();
  plan.pool = costs.pool_floor(context) + plan.dense_working_set;
  plan.dense_memory = costs.least_with_dense(shortest, kShortestDefaultContext);
  plan.full_dense_memory = with_dense;
  const uint32_t roomy_context = options.context.value_or(std::min(longest, longest_default));
  plan.resident_memory =
      costs.least(roomy_context, Held::kEmbedding) + (costs.all_experts - costs.expert_floor) +
      (costs.scratch(wanted_chunk(options, roomy_context)).total - costs.least_scratch - costs.verify_scratch);
  const uint32_t rows_for_all = std::min(options.parallel, options.chunk.value_or(kMostChunk));
  plan.pool_for_all = plan.pool + costs.sequence_bytes(context) * (options.parallel - 1) +
                      (costs.scratch(rows_for_all).total - costs.least_scratch - costs.verify_scratch);
  plan.heap = costs.headers + costs.heap_reserve(context);
  plan.experts = costs.all_experts;
  plan.largest_buffer = largest_buffer(costs, costs.least_rows);
  plan.embeds = spec.pooling.has_value();

  if (const Status fit = check_fit(plan, costs); fit.ok()) {
    share_the_rest(plan, costs);
  } else {
    plan.refusal = fit.error();
    plan.options.chunk = 1;
  }
  plan.min_memory = costs.least(shortest);  // a context that was left out shrinks with the limit
  if (plan.fits() && plan.limit < plan.dense_memory) {
    plan.warnings.push_back(fmt::format(
        "the dense weights ({}) do not all fit, so every token reads some of them from disk; {} {} would avoid that",
        costs.weights[static_cast<size_t>(Held::kDense)], name_of(Setting::kMemory), in_whole_mib(plan.dense_memory)));
  }
  add_up(plan, machine);
  return plan;
}

// The draft layer is loaded unasked only where it takes little from the experts, and nothing from dense weights or
// from the sequences that run at once.
Plan with_default_drafts(Plan plain, const ModelSpec& spec, TextCost text, Options options,
                         const MachineLimits& machine) {
  constexpr uint64_t kMostShareOfCache = 20;
  options.context = plain.options.context;
  const Bytes plain_floor = plan_for(spec, text, options, machine).min_memory;
  options.draft = kDefaultDrafts;
  Plan drafting = plan_for(with_draft_layer(spec), text, options, machine);
  const Bytes cache = std::min(plain.pool, options.expert_cache.value_or(Bytes::max()));
  const bool cheap = drafting.all_resident ||
                     (!plain.all_resident && (drafting.min_memory - plain_floor) * kMostShareOfCache <= cache);
  const bool crowds_out = plain.pool >= plain.pool_for_all && drafting.pool < drafting.pool_for_all;
  if (!drafting.fits() || !cheap || drafting.pools_dense || crowds_out) return plain;
  drafting.options.draft.reset();
  drafting.min_memory = plain.min_memory;
  drafting.max_context = plain.max_context;
  drafting.dense_memory = plain.dense_memory;
  drafting.full_dense_memory = plain.full_dense_memory;
  return drafting;
}

Plan plan_drafts(const ModelSpec& spec, TextCost text, const Options& options, const MachineLimits& machine) {
  const bool is_asked = options.draft.value_or(0) > 0;
  if (is_asked && spec.draft) return plan_for(with_draft_layer(spec), text, options, machine);
  Plan plan = plan_for(spec, text, options, machine);
  if (is_asked) plan.warnings.push_back("drafts only repeat earlier text, since " + spec.why_no_draft);
  if (options.draft || !spec.draft || !plan.fits()) return plan;
  return with_default_drafts(std::move(plan), spec, text, options, machine);
}

Status check_has_experts(const ModelSpec& spec) {
  if (std::ranges::any_of(spec.trunk, [](const Sublayer& each) { return each.block.needs().experts != nullptr; }))
    return {};
  return bad_usage("several machines share a model's experts, and this one has none; run it on one machine");
}

// The GPU is planned first, and the host then plans the rest with a few more lines.
Plan plan_with_gpu(ModelSpec spec, TextCost text, const Options& options, const MachineLimits& machine,
                   const TestedGpu& tested) {
  GpuPlan gpu = plan_gpu(spec, options, limit_of(options, machine), tested);
  const ScratchShape& scratch = gpu.parts.load.scratch;
  Options host = options;
  std::ranges::copy(gpu.host_items, std::back_inserter(host.host_items));
  host.host_heap += gpu.host_heap;
  host.chunk = std::clamp(scratch.rows, 1U, options.chunk.value_or(kDefaultChunk));
  spec.gpu = gpu.parts.share;
  Plan plan = plan_drafts(spec, text, host, machine);
  plan.options.host_items = options.host_items;
  plan.options.host_heap = options.host_heap;
  plan.options.gpu = std::to_string(tested.gpu->info().index);
  plan.options.gpu_memory = gpu.limit;
  plan.span = std::min(plan.span, scratch.span_rows);
  plan.gpu_name = tested.gpu->info().name;
  std::ranges::copy_if(gpu.items, std::back_inserter(plan.gpu_items),
                       [](const PlanItem& item) { return item.bytes > Bytes(); });
  plan.gpu_planned = total_of(plan.gpu_items);
  plan.left_to_cpu = gpu.left_to_cpu;
  plan.gpu_parts = std::make_shared<Plan::GpuParts>(std::move(gpu.parts));
  if (plan.refusal && tested.gpu->info().shares_memory() && plan.min_memory > plan.limit) {
    plan.refusal->message += fmt::format(". The GPU takes {} of this memory; a lower {} leaves more", plan.gpu_planned,
                                         name_of(Setting::kGpuMemory));
  }
  if (gpu.refusal) plan.refusal = gpu.refusal;
  for (const std::string& name : tested.differing) {
    plan.warnings.push_back(
        fmt::format("{} does not give the CPU's bits for {}, so the CPU computes that", plan.gpu_name, name));
  }
  return plan;
}

}  // namespace

Result<Plan> plan_workload(const ModelSpec& spec, TextCost text, const Options& options, const MachineLimits& machine,
                           const TestedGpu* gpu) {
  TRY(check_options(options));
  if (options.ranks > 1) TRY(check_has_experts(spec));
  Plan plan =
      gpu != nullptr ? plan_with_gpu(spec, text, options, machine, *gpu) : plan_drafts(spec, text, options, machine);
  if (auto warning = indexer_warning(spec, options); warning && plan.fits())
    plan.warnings.push_back(*std::move(warning));
  return plan;
}

Result<Plan> plan_worker(const ModelSpec& spec, TextCost text, const Options& options, const MachineLimits& machine) {
  TRY(check_options(options));
  TRY(check_has_experts(spec));
  Plan plan = blank_plan(options, machine);
  const Costs costs(spec, text, plan.options);
  plan.items = costs.worker_items();
  plan.min_memory = total_of(plan.items);
  plan.heap = costs.headers + costs.worker_heap();
  plan.experts = costs.all_experts;
  if (const Status within = check_limits(plan, costs); !within.ok()) plan.refusal = within.error();
  if (plan.fits() && plan.min_memory > plan.limit) {
    plan.refusal = does_not_fit("too little memory: a worker needs at least {}, and the limit is {}. {} {} would fit",
                                plan.min_memory, plan.limit, name_of(Setting::kMemory), in_whole_mib(plan.min_memory));
  }
  const Bytes cached = std::min(costs.all_experts, options.expert_cache.value_or(Bytes::max()));
  plan.items.push_back({"expert cache (spare)", std::min(cached - costs.expert_floor, plan.limit - plan.min_memory)});
  plan.pool = costs.expert_floor + plan.items.back().bytes;
  add_up(plan, machine);
  return plan;
}

uint32_t longest_context(const ModelSpec& spec, const Options& options) {
  if (!spec.missing_indexer || options.dense_attention) return spec.max_context;
  return std::min(spec.max_context, spec.missing_indexer->top_k);
}

Status check_context(const Plan& plan, size_t prompt_tokens, std::optional<uint32_t> max_tokens) {
  const uint32_t context = plan.options.context.value_or(0);
  const uint64_t needed = prompt_tokens + max_tokens.value_or(1);
  if (needed <= context) return {};
  const std::string reply =
      max_tokens ? fmt::format("{} {}", name_of(Setting::kMaxTokens), *max_tokens) : "at least 1 for the reply";
  std::string remedy = prompt_tokens < context
                           ? fmt::format("Use {} {} or less", name_of(Setting::kMaxTokens), context - prompt_tokens)
                           : "Shorten the prompt";
  remedy += needed <= plan.max_context ? fmt::format(", or use {} {}", name_of(Setting::kContext), needed)
                                       : fmt::format("; the longest context that the model and this {} allow is {}",
                                                     name_of(Setting::kMemory), plan.max_context);
  return does_not_fit("the prompt has {} tokens; with {} that makes {}, and the context is {} tokens. {}",
                      prompt_tokens, reply, needed, context, remedy);
}

}  // namespace plimsoll
