#include "plan/gpu_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/search.h"
#include "compute/vulkan/gpu_device.h"
#include "model/inventory.h"
#include "plan/costs.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr uint32_t kMostChunk = 8192;
constexpr uint32_t kContextBeforeLayers = 4096;
constexpr uint32_t kPassingExperts = 2 * ExpertCache::kWaveExperts;
constexpr Bytes kLargestAllocation = GiB(1), kLargestStaging = MiB(8);

// How much of each thing is on the GPU.
struct Amounts {
  uint32_t sublayers = 0, head = 0;
  uint32_t pages = 0, sequences = 1;
  uint32_t experts = 0;
};

bool has_latents(const Needs& needs) {
  return std::ranges::count(needs.key_rows, RowKind::kLatents, &KeyRowsNeed::kind) > 0;
}

std::array<StoredMatrix, 3> matrices_of(const Experts& experts) {
  return {experts.weights.front().gate, experts.weights.front().up, experts.weights.front().down};
}

class GpuCosts {
 public:
  GpuCosts(const ModelSpec& spec, const Options& options, const TestedGpu& gpu, Bytes largest)
      : spec_(spec), options_(options), gpu_(gpu), layout_(spec, options.kv_types), largest_(largest) {
    share_.largest = largest;
    const KernelNeeds needs = kernel_needs(spec);
    for (const WeightType type : needs.types) {
      share_.types[static_cast<size_t>(type)] =
          gpu.multiplies(type) && (!needs.transposed_types.contains(type) ||
                                   gpu.pipelines.contains(kernel_for(Shader::kProductTransposed, type)));
    }
  }

  uint32_t context() const { return options_.context.value_or(std::min(spec_.max_context, kLongestDefaultContext)); }
  uint32_t context_pages() const { return divide_up(context(), kPageRows); }

  // Bytes::max() if a buffer would be too large.
  Bytes scratch_bytes(const ScratchShape& shape) const {
    const std::vector<GpuPieces> pieces = GpuDevice::scratch_pieces(shape);
    return std::ranges::max(pieces, {}, &GpuPieces::size).size > largest_ ? Bytes::max()
                                                                          : GpuMemory::cost_of(pieces, largest_);
  }

  Plan::GpuParts parts_for(const Amounts& amounts, const ScratchShape& scratch) const {
    Plan::GpuParts parts{share_,
                         {.gpu = gpu_.gpu, .largest = largest_, .sublayers = amounts.sublayers, .scratch = scratch}};
    parts.share.sublayers = amounts.sublayers;
    parts.share.head = amounts.head > 0;
    parts.load.weights = gpu_list(spec_, parts.share);
    add_pages(amounts, parts.load);
    add_experts(amounts, parts.load);
    parts.share.streams_experts = parts.load.expert_slots.count < parts.load.experts;
    return parts;
  }

  std::vector<PlanItem> items_of(const GpuLoad& load) const {
    const uint32_t tokens = load.page_slots.front().count * kPageRows;
    return {{"driver", gpu_.own_overhead},
            {fmt::format("weights ({} of {} sublayers)", load.sublayers, spec_.trunk.size()),
             GpuWeights::bytes_for(load.weights, largest_)},
            {fmt::format("step scratch ({} tokens)", load.scratch.rows), scratch_bytes(load.scratch)},
            {fmt::format("context and state ({} tokens)", tokens),
             GpuMemory::cost_of(GpuPages::pieces_for(load), largest_)},
            {fmt::format("experts ({} of {})", load.expert_slots.count, load.experts),
             GpuMemory::cost_of({&load.expert_slots, 1}, largest_)}};
  }

 private:
  void add_pages(const Amounts& amounts, GpuLoad& load) const {
    std::array<size_t, 3> ends{};
    const auto include = [&](PageRange range) {
      size_t& end = ends[static_cast<size_t>(range.kind)];
      if (range.size > 0) end = std::max(end, range.begin + range.size - sizeof(PageHeader));
    };
    for (uint32_t index = 0; index < amounts.sublayers; ++index) {
      const SublayerContext& context = layout_.of(index);
      include(range_of(context.kv));
      for (const KeyRows& rows : context.key_rows) include(range_of(rows));
      include(range_of(context.state, spec_.trunk[index].block.needs().state_floats));
    }
    const auto ring = static_cast<uint32_t>(layout_.make_pool().window_pages_for(context()));
    const std::array counts{amounts.pages, ring * amounts.sequences, amounts.sequences};
    for (size_t kind = 0; kind < ends.size(); ++kind) {
      const Bytes size(ends[kind]);
      load.page_slots[kind] = {size, size > Bytes() && size <= largest_ ? counts[kind] : 0};
    }
    const uint64_t entries = uint64_t{context_pages() + ring} * options_.parallel;
    load.table_entries = static_cast<uint32_t>(std::min(entries, largest_.count() / sizeof(uint64_t)));
  }

  bool takes(const Experts& experts) const {
    const auto fits = [&](const StoredMatrix& vector) {
      return Bytes(sizeof(float)) * vector.rows * vector.columns <= largest_;
    };
    const ClampedExperts biases = experts.clamped.value_or(ClampedExperts());
    return gpu_.pipelines.contains({Shader::kCombine}) && fits(biases.gate_bias) && fits(biases.down_bias) &&
           Bytes(GpuExperts::offsets_of(experts.weights.front()).back()) <= largest_ &&
           std::ranges::all_of(matrices_of(experts),
                               [&](const StoredMatrix& matrix) { return share_.takes(matrix, false); });
  }

  void add_experts(const Amounts& amounts, GpuLoad& load) const {
    const ExpertSet set = expert_set(spec_);
    load.first_expert.assign(amounts.sublayers, GpuLoad::kNoExperts);
    for (uint32_t index = 0; index < amounts.sublayers; ++index) {
      const Experts* experts = spec_.trunk[index].block.needs().experts;
      if (experts == nullptr || !takes(*experts)) continue;
      const bool is_first = set.owner_of(index) == index;
      load.first_expert[index] = is_first ? load.experts : load.first_expert[set.owner_of(index)];
      load.experts += is_first ? experts->count() : 0;
      load.expert_slots.size =
          std::max(load.expert_slots.size, Bytes(GpuExperts::offsets_of(experts->weights.front()).back()));
    }
    load.expert_slots.count = std::min(amounts.experts, load.experts);
  }

  const ModelSpec& spec_;
  const Options& options_;
  const TestedGpu& gpu_;
  PageLayout layout_;
  Bytes largest_;
  GpuShare share_;
};

// It takes at most a quarter of the limit, unless even the least step needs more.
ScratchShape choose_scratch(const ModelSpec& spec, const Options& options, const GpuCosts& costs, Bytes limit) {
  const ModelSpec widest = spec.draft ? with_draft_layer(spec) : spec;
  const auto fits = [&](uint32_t rows, uint32_t span) {
    return costs.scratch_bytes(scratch_shape(widest, rows, span)) * 4 <= limit;
  };
  const uint32_t wanted = std::clamp(options.chunk.value_or(0), kDefaultChunk, kMostChunk);
  const uint32_t rows =
      std::max(least_rows_of(spec), largest_that(wanted, [&](uint32_t chunk) { return fits(chunk, 0); }));
  return scratch_shape(widest, rows, largest_that(kLongestSpan, [&](uint32_t span) { return fits(rows, span); }));
}

std::vector<std::string> left_to_cpu(const ModelSpec& spec, const Plan::GpuParts& parts) {
  const GpuLoad& load = parts.load;
  std::set<std::string> left;
  const auto add_if = [&](bool stays, std::string what) {
    if (stays) left.insert(std::move(what));
  };
  for (const StoredMatrix& matrix : left_beside_gpu(spec, parts.share))
    add_if(true, fmt::format("{} weights{}", info(matrix.type).name,
                             parts.share.types[static_cast<size_t>(matrix.type)] ? " of some shapes" : ""));
  for (uint32_t index = 0; index < load.sublayers; ++index) {
    const Needs& needs = spec.trunk[index].block.needs();
    const bool is_taken = load.first_expert[index] != GpuLoad::kNoExperts && load.expert_slots.count > 0;
    add_if(needs.experts != nullptr, "routing");
    add_if(needs.experts != nullptr && !is_taken, "some layers' experts");
    add_if(is_taken && load.expert_slots.count < load.experts,
           "experts that it does not hold, unless many tokens chose them");
    add_if(needs.chosen_rows > 0, "the indexer's choice of rows");
    add_if(std::ranges::any_of(needs.key_rows, [](const KeyRowsNeed& rows) { return rows.window > 0; }),
           "compressed attention");
    add_if(needs.delta_size > shader::kLargestDeltaHead, "the delta rule");
  }
  const auto is_too_large = [](const GpuPieces& slots) { return slots.size > Bytes() && slots.count == 0; };
  add_if(std::ranges::any_of(load.page_slots, is_too_large), "context or state whose pages pass the largest buffer");
  add_if(load.sublayers < spec.trunk.size(), fmt::format("the last {} sublayers", spec.trunk.size() - load.sublayers));
  add_if(!parts.share.head && !spec.pooling, "the head");
  add_if(spec.draft.has_value(), "the MTP layer");
  add_if(true, "looking up tokens");
  return {left.begin(), left.end()};
}

// What the host keeps about it: a byte for each grain of a mirror, and the records of slots, experts and weights.
Bytes heap_for(const ModelSpec& spec, const GpuLoad& load) {
  Bytes heap =
      Bytes(load.limit.count() / Mirror::kGrain) + Bytes(sizeof(uint64_t)) * (load.table_entries + load.experts);
  for (const GpuPieces& slots : load.page_slots) heap += Bytes(256) * slots.count;
  return heap + Bytes(128) * load.expert_slots.count + KiB(16) * spec.sublayer_count() + KiB(256);
}

// In the order in which they come onto the GPU. Where it shares the host's memory, a second copy of an expert or of a
// further context would only take room from the first.
Amounts fill(const ModelSpec& spec, const Options& options, const GpuCosts& costs, bool shares_memory, Amounts amounts,
             FunctionRef<bool(const Amounts&)> fits) {
  const auto grow = [&](uint32_t Amounts::* member, uint32_t most) {
    const uint32_t found = largest_that(most, [&](uint32_t count) {
      Amounts more = amounts;
      more.*member = count;
      return fits(more);
    });
    amounts.*member = std::max(amounts.*member, found);
  };
  grow(&Amounts::sublayers, static_cast<uint32_t>(spec.trunk.size()));
  if (amounts.sublayers == spec.trunk.size() && !spec.pooling) grow(&Amounts::head, 1);
  grow(&Amounts::experts, kPassingExperts);
  grow(&Amounts::sequences, options.parallel);
  grow(&Amounts::pages, costs.context_pages() + options.parallel - 1);
  if (shares_memory) return amounts;
  grow(&Amounts::experts, kMostExperts * amounts.sublayers);
  grow(&Amounts::pages, costs.context_pages() * options.parallel);
  return amounts;
}

}  // namespace

KernelNeeds kernel_needs(const ModelSpec& spec) {
  KernelNeeds needs{.streams = spec.streams > 1};
  for (const StoredMatrix& matrix : resident_list(spec, false).matrices) needs.types.insert(matrix.type);
  for (const Sublayer& sublayer : spec.trunk) {
    const Needs& own = sublayer.block.needs();
    if (own.kv) needs.attention_sizes.insert(shader::Attention::largest_size(own.kv->head_size));
    needs.latent_attention |= !own.key_rows.empty();
    needs.convolution |= own.state_floats > 0;
    if (own.delta_size > 0) needs.delta_sizes.insert(own.delta_size);
    for (const StoredMatrix& matrix : own.matrices) {
      if (matrix.present() && has_latents(own)) needs.transposed_types.insert(matrix.type);
    }
    if (own.experts == nullptr) continue;
    for (const StoredMatrix& matrix : matrices_of(*own.experts)) needs.types.insert(matrix.type);
    needs.expert_types.insert(own.experts->weights.front().gate.type);
  }
  return needs;
}

GpuPlan plan_gpu(const ModelSpec& spec, const Options& options, Bytes host_limit, const TestedGpu& gpu) {
  const GpuInfo& info = gpu.gpu->info();
  const Bytes by_default(info.shares_memory() ? std::min(host_limit, info.memory).count() / 2
                                              : gpu.free.count() / 10 * 9);
  GpuPlan plan{.limit = options.gpu_memory.value_or(by_default)};
  const Bytes bound = std::min({info.largest_buffer, kLargestAllocation, options.max_buffer.value_or(Bytes::max())});
  const Bytes largest(bound.count() / GpuMemory::kGranule * GpuMemory::kGranule);
  const GpuCosts costs(spec, options, gpu, largest);
  const ScratchShape scratch = choose_scratch(spec, options, costs, plan.limit);
  if (costs.scratch_bytes(scratch).overflowed()) {
    plan.refusal = does_not_fit("the least step needs a larger buffer on the GPU than {}; raise {}, or leave out {}",
                                largest, name_of(Setting::kMaxBuffer), name_of(Setting::kGpu));
    return plan;
  }
  const auto total = [&](const Amounts& amounts) {
    return total_of(costs.items_of(costs.parts_for(amounts, scratch).load));
  };
  const Amounts least{.sublayers = 1, .pages = std::min(costs.context_pages(), kContextBeforeLayers / kPageRows)};
  if (plan.limit > info.memory) {
    plan.refusal = does_not_fit("the GPU's limit of {} is above the {} that {} has; lower {}", plan.limit, info.memory,
                                info.name, name_of(Setting::kGpuMemory));
  } else if (total(least) > plan.limit) {
    // A higher limit gives up to a quarter of itself to scratch.
    const Bytes enough = total(least) + Bytes((total(least) - costs.scratch_bytes(scratch)).count() / 3 + 1);
    plan.refusal = does_not_fit("too little GPU memory: {} holds no sublayer; {} {} would", plan.limit,
                                name_of(Setting::kGpuMemory), in_whole_mib(enough));
  }
  if (plan.refusal) return plan;

  const auto fits = [&](const Amounts& amounts) { return total(amounts) <= plan.limit; };
  plan.parts = costs.parts_for(fill(spec, options, costs, info.shares_memory(), least, fits), scratch);
  GpuLoad& load = plan.parts.load;
  plan.items = costs.items_of(load);
  load.pipelines = gpu.pipelines;
  load.limit = total_of(plan.items) - gpu.own_overhead;
  load.staging = std::min({kLargestStaging, largest, Bytes(load.limit.count() / 16).rounded_up(GpuMemory::kGranule)});
  // The driver's heap is counted twice, since the limit on the heap cannot tell it from ours.
  plan.host_heap = heap_for(spec, load) + gpu.heap_overhead;
  plan.host_items = {{"GPU driver", gpu.host_overhead},
                     {"GPU staging", load.staging * 3},
                     {"GPU, in this memory", info.shares_memory() ? total_of(plan.items) : Bytes()}};
  plan.left_to_cpu = left_to_cpu(spec, plan.parts);
  return plan;
}

ModelSpec as_planned(ModelSpec spec, const Plan& plan) {
  if (plan.gpu_parts) spec.gpu = plan.gpu_parts->share;
  return spec;
}

}  // namespace plimsoll
