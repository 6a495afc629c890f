#include "plan/costs.h"

#include <fmt/format.h>

#include <algorithm>

#include "compute/ranks/root_device.h"
#include "compute/ranks/worker_device.h"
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

std::string in_whole_mib(Bytes bytes) { return fmt::format("{}MiB", divide_up(bytes.count(), MiB(1).count())); }

Costs::Costs(const ModelSpec& model, TextCost text, const Options& wishes)
    : spec(model),
      options(wishes),
      headers(text.held + spec_heap_bytes(spec)),
      parsing(text.opening + spec_heap_bytes(spec)),
      weights{ResidentWeights::bytes_for(list_beside_dense(spec)),
              ResidentWeights::bytes_for(resident_list(spec, false)),
              ResidentWeights::bytes_for(resident_list(spec, true))},
      dense(dense_set(spec)),
      layout(spec, options.kv_types),
      page(layout.page_bytes()),
      least_scratch(scratch(1).total),
      sampling(text.sampling),
      logits(Mapping::cost(Bytes(sizeof(float)) * spec.vocabulary)),
      least_rows(least_rows_of(spec)),
      verify_scratch(scratch(std::max(least_rows, options.draft.value_or(0) + 1)).total - least_scratch +
                     StateJournal::bytes_for(
                         journal_shape(spec, options.draft.value_or(0) + 1, options.draft.value_or(0) > 0 ? 1 : 0))),
      expert_floor(ExpertCache::floor_bytes(expert_set(spec, options.pinned_experts))),
      all_experts(ExpertCache::full_bytes(expert_set(spec))),
      draft_weights(std::min(weights[0], ResidentWeights::bytes_for(draft_resident_list(spec)))) {
  ExpertSet trunk = expert_set(spec);
  pinned_experts = expert_floor - ExpertCache::floor_bytes(trunk);
  trunk.layers.resize(spec.trunk.size());
  draft_experts = expert_floor - pinned_experts - ExpertCache::floor_bytes(trunk);
  if (spec.drafting) headers += Bytes(sizeof(Sublayer)) * spec.sublayer_count();  // the engine copies the spec
  if (options.ranks > 1) {
    exchange = RootDevice::bytes_for(Exchange(trunk), options.ranks);
    headers += RootDevice::heap_bytes(Exchange(trunk), options.ranks);
  }
}

Bytes Costs::context_bytes(uint32_t context) const { return page * divide_up(context, kPageRows); }

Bytes Costs::state_bytes(uint32_t context) const { return page * layout.make_pool().state_cost(context); }

// It has a state block, a last page and logits of its own. It shares its window pages until the sequence leaves them
// behind, and the two cannot have more of those than the context has, with the last one twice.
Bytes Costs::snapshot_bytes(uint32_t context) const {
  const PagePool pool = layout.make_pool();
  if (!pool.stateful()) return {};
  const size_t window_pages = pool.window_pages_for(context);
  const size_t unshared = std::min(window_pages, divide_up(context, kPageRows) + 1 - window_pages);
  return page * (pool.state_block_cost() + pool.window_page_cost() * unshared + 1) + logits;
}

Bytes Costs::heap_reserve(uint32_t context) const {
  const size_t table_entries = divide_up(context, kPageRows) + layout.make_pool().window_pages_for(context) + 16;
  const Bytes prefix_tables = Bytes(sizeof(void*)) * table_entries * options.prefix_entries;
  return kHeapBase + kHeapPerToken * context * options.parallel + prefix_tables +
         Bytes(2 * sizeof(float)) * spec.draft_state_size() * options.parallel + options.host_heap;
}

Bytes Costs::least_with_dense(uint32_t context, uint32_t used) const {
  const Bytes streaming = least(context, Held::kVectors);
  const Bytes unused = sequence_bytes(context) - sequence_bytes(std::min(used, context));
  return std::min(least(context, Held::kDense), streaming + (dense.full_bytes() - dense.floor_bytes() - unused));
}

// The lines that any process has, before and after its own.
std::vector<PlanItem> Costs::around(const std::vector<PlanItem>& own) const {
  std::vector<PlanItem> items = options.host_items;
  const Bytes stacks = kCallerStack + ThreadPool::kWorkerStack * (options.threads.value_or(1) - 1);
  items.push_back({"stacks and disk queue", stacks + disk_memory_bytes()});
  const Bytes running = total_of(items);
  items.push_back({"tokenizer and headers", headers});
  items.insert(items.end(), own.begin(), own.end());
  // Headers are parsed before anything else is held, so this matters only for the smallest models.
  items.push_back({"parsing headers", running + kHeapBase + parsing - total_of(items)});
  items.push_back({"safety margin", options.reserve});
  return items;
}

Bytes Costs::worker_heap() const { return kHeapBase + options.host_heap; }

std::vector<PlanItem> Costs::worker_items() const {
  return around(
      {{"heap reserve", worker_heap()},
       {"resident weights", ResidentWeights::bytes_for(expert_vectors(spec))},
       {"requests, results and scratch", WorkerDevice::bytes_for(Exchange(expert_set(spec)), routed_experts(spec))},
       {"expert cache (working set)", expert_floor - pinned_experts},
       {"expert cache (pinned)", pinned_experts}});
}

std::vector<PlanItem> Costs::floor_items(uint32_t context, Held held) const {
  // The page's header and padding go with the trunk's rows.
  const PageContents& rows = layout.contents();
  const Bytes trunk_rows = page - rows.indexer_keys - rows.draft_kv;
  const uint32_t pages = divide_up(context, kPageRows);
  std::vector<PlanItem> items{
      {"heap reserve", heap_reserve(context)},
      {"resident weights", weights[static_cast<size_t>(held)] - draft_weights},
      {"dense weights (working set)", held == Held::kVectors ? dense.floor_bytes() : Bytes()},
      {"draft weights", draft_weights},
      {"step scratch and sampling", least_scratch + sampling},
      {spec.bidirectional ? "scratch for a whole text" : "verify scratch", verify_scratch},
      {fmt::format("{} KV ({} tokens)", rows.latent_kv > rows.kv ? "latent" : "context", context), trunk_rows * pages},
      {"indexer keys", rows.indexer_keys * pages},
      {"draft KV", rows.draft_kv * pages},
      {"sequence state", state_bytes(context)},
      {"state snapshot", snapshot_bytes(context)},
      {"expert cache (working set)", expert_floor - pinned_experts - draft_experts},
      {"expert cache (pinned)", pinned_experts},
      {"draft experts", draft_experts},
      {"results from other ranks", exchange}};
  if (options.cache_dir) {
    items.push_back({"cache folder buffers", DiskCacheMemory{context, options.parallel, logits}.total()});
  }
  return around(items);
}

}  // namespace plimsoll
