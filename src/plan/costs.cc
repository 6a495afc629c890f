#include "plan/costs.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/disk.h"
#include "model/inventory.h"
#include "store/disk_cache_memory.h"

namespace plimsoll {
namespace {

// The calling thread computes too, and also renders templates and runs regular expressions.
constexpr Bytes kCallerStack = MiB(1);
// malloc's slack, stdio, the C++ runtime and a step's bookkeeping.
constexpr Bytes kHeapBase = MiB(4);
// For each token of each request: its text as given, rendered and printed, its id and log-probability, and the ids
// of the requests that wait.
constexpr Bytes kHeapPerToken = Bytes(192);

}  // namespace

Bytes total_of(const std::vector<PlanItem>& items) {
  Bytes total;
  for (const PlanItem& item : items) total += item.bytes;
  return total;
}

Costs::Costs(const ModelSpec& model, TextCost text, const Options& wishes)
    : spec(model),
      options(wishes),
      headers(text.held + spec_heap_bytes(spec)),
      parsing(text.opening + spec_heap_bytes(spec)),
      weights(ResidentWeights::bytes_for(resident_list(spec, false))),
      weights_with_embedding(ResidentWeights::bytes_for(resident_list(spec, true))),
      layout(spec, options.kv_types),
      page(layout.page_bytes()),
      least_scratch(scratch(1).total),
      sampling(text.sampling),
      logits(Mapping::cost(Bytes(sizeof(float)) * spec.vocabulary)),
      state(page * PagePool(page, layout.state_bytes()).state_pages()),
      snapshot(state > Bytes() ? state + page + logits : Bytes()),
      verify_scratch(scratch(options.draft.value_or(0) + 1).total - least_scratch),
      expert_floor(ExpertCache::floor_bytes(expert_set(spec, options.pinned_experts))),
      all_experts(ExpertCache::full_bytes(expert_set(spec))),
      draft_weights(std::min(weights, ResidentWeights::bytes_for(draft_resident_list(spec)))) {
  ExpertSet trunk = expert_set(spec);
  pinned_experts = expert_floor - ExpertCache::floor_bytes(trunk);
  trunk.layers.resize(spec.trunk.size());
  draft_experts = expert_floor - pinned_experts - ExpertCache::floor_bytes(trunk);
  if (spec.drafting) headers += Bytes(sizeof(Sublayer)) * spec.sublayer_count();  // the engine copies the spec
}

Bytes Costs::context_bytes(uint32_t context) const { return page * divide_up(context, kPageRows); }

Bytes Costs::heap_reserve(uint32_t context) const {
  const Bytes prefix_tables = Bytes(sizeof(void*)) * (divide_up(context, kPageRows) + 16) * options.prefix_entries;
  const uint64_t states = spec.drafting ? options.draft.value_or(0) + 1 + options.parallel : 0;
  return kHeapBase + kHeapPerToken * context * options.parallel + prefix_tables +
         Bytes(sizeof(float)) * spec.width * states + options.host_heap;
}

std::vector<PlanItem> Costs::floor_items(uint32_t context, Bytes resident) const {
  std::vector<PlanItem> items = options.host_items;
  const Bytes stacks = kCallerStack + ThreadPool::kWorkerStack * (options.threads.value_or(1) - 1);
  items.push_back({"stacks and disk queue", stacks + disk_memory_bytes()});
  const Bytes running = total_of(items);
  // The page's header and padding go with the trunk's rows.
  const PageContents& rows = layout.contents();
  const Bytes trunk_rows = page - rows.indexer_keys - rows.draft_kv;
  const uint32_t pages = divide_up(context, kPageRows);
  items.insert(
      items.end(),
      {{"tokenizer and headers", headers},
       {"heap reserve", heap_reserve(context)},
       {"resident weights", resident - draft_weights},
       {"draft weights", draft_weights},
       {"step scratch and sampling", least_scratch + sampling},
       {"verify scratch", verify_scratch},
       {fmt::format("{} KV ({} tokens)", rows.latent_kv > rows.kv ? "latent" : "context", context), trunk_rows * pages},
       {"indexer keys", rows.indexer_keys * pages},
       {"draft KV", rows.draft_kv * pages},
       {"sequence state", state},
       {"state snapshot", snapshot},
       {"expert cache (working set)", expert_floor - pinned_experts - draft_experts},
       {"expert cache (pinned)", pinned_experts},
       {"draft experts", draft_experts}});
  if (options.cache_dir) {
    items.push_back({"cache folder buffers", DiskCacheMemory{context, options.parallel, logits}.total()});
  }
  // Headers are parsed before anything else is held, so this matters only for the smallest models.
  items.push_back({"parsing headers", running + kHeapBase + parsing - total_of(items)});
  items.push_back({"safety margin", options.reserve});
  return items;
}

}  // namespace plimsoll
