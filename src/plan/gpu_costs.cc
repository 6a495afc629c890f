#include "plan/gpu_costs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/search.h"
#include "plan/planner.h"

namespace plimsoll {
namespace {

// The CUDA context with our kernels, and the driver's code and buffers in this process.
constexpr Bytes kRuntimeOnGpu = MiB(640), kRuntimeOnHost = MiB(256);
// Layers move to the CPU before the default context or the chunk falls below these.
constexpr uint32_t kShortestDefaultContext = 4096, kShortestChunk = 256;
// Sequences that share their pages can be this many in a step, whatever --parallel says.
constexpr uint32_t kForksInStep = 64;

}  // namespace

GpuCosts::GpuCosts(const ModelSpec& spec, const Options& options, uint32_t longest_default)
    : spec_(spec),
      options_(options),
      layout_(spec, options.kv_types),
      limit_(options.gpu_memory.value_or(Bytes())),
      context_(options.context.value_or(std::min(longest_default, longest_context(spec, options)))) {
  if (!options.gpu_memory) return;
  if (!options.context) {
    const Placement all = first_stages(Placement::stages_of(spec));
    context_ = std::max(std::min(context_, kShortestDefaultContext),
                        largest_that(context_, [&](uint32_t tokens) { return least(all, tokens) <= limit_; }));
  }
  stages_ = largest_that(Placement::stages_of(spec),
                         [&](uint32_t stages) { return least(first_stages(stages), context_) <= limit_; });
  placement_ = first_stages(stages_);
  if (placement_.empty()) return;
  const GpuSetup roomiest = setup(1);
  const GpuSizes sizes = gpu_sizes(spec, layout_, roomiest);
  loaded_ = sizes.weights + std::min(sizes.all_experts, roomiest.pool);
  host_ = sizes.host;
  heap_ = sizes.heap;
}

GpuSetup GpuCosts::setup_without_pool(const Placement& placement, uint32_t context, uint32_t rows) const {
  const uint64_t sequences = std::min(rows, std::max(options_.parallel, kForksInStep));
  return {.placement = placement, .rows = rows, .table_pages = sequences * divide_up(context, kPageRows)};
}

Bytes GpuCosts::least(const Placement& placement, uint32_t context, uint32_t rows) const {
  const GpuSizes sizes = gpu_sizes(spec_, layout_, setup_without_pool(placement, context, rows));
  return kRuntimeOnGpu + sizes.fixed() + sizes.page * divide_up(context, kPageRows);
}

Bytes GpuCosts::least(const Placement& placement, uint32_t context) const {
  return least(placement, context, std::min(context, kShortestChunk));
}

uint32_t GpuCosts::max_context() const {
  const uint32_t longest = longest_context(spec_, options_);
  if (placement_.empty()) return longest;
  return largest_that(longest, [&](uint32_t tokens) { return least(placement_, tokens) <= limit_; });
}

std::vector<PlanItem> GpuCosts::host_items() const {
  if (placement_.empty()) return {};
  return {{"CUDA runtime", kRuntimeOnHost}, {"buffers to and from the GPU", host_}};
}

Status GpuCosts::check_fit() const {
  const Placement all = first_stages(Placement::stages_of(spec_));
  if (!options_.gpu_memory || !placement_.empty() || all.empty()) return {};
  const auto as_flag = [&](const Placement& placement) {
    return divide_up(least(placement, context_).count(), MiB(1).count());
  };
  const uint32_t idle_stages =
      largest_that(Placement::stages_of(spec_), [&](uint32_t stages) { return first_stages(stages).empty(); });
  return does_not_fit(
      "too little GPU memory: {} holds no layer with a context of {} tokens. --gpu-memory {}MiB would hold one and "
      "{}MiB all; or leave it out to use the CPU alone",
      limit_, context_, as_flag(first_stages(idle_stages + 1)), as_flag(all));
}

bool GpuCosts::fits_chunk(uint32_t rows) const {
  return placement_.empty() || (rows <= kMostGpuRows && least(placement_, context_, rows) <= limit_);
}

Bytes GpuCosts::largest_buffer(uint32_t rows) const {
  if (placement_.empty()) return {};
  return gpu_sizes(spec_, layout_, setup_without_pool(placement_, context_, rows)).largest_buffer;
}

bool GpuCosts::streams_experts() const {
  if (placement_.empty()) return false;
  const GpuSetup shortest = setup(std::min(context_, kShortestChunk));
  return gpu_sizes(spec_, layout_, shortest).all_experts > shortest.pool;
}

GpuSetup GpuCosts::setup(uint32_t rows) const {
  GpuSetup setup = setup_without_pool(placement_, context_, rows);
  const GpuSizes sizes = gpu_sizes(spec_, layout_, setup);
  // Each sequence may need one page more, for a copy of one that it shares.
  const Bytes contexts = sizes.page * (divide_up(context_, kPageRows) + 1) * options_.parallel;
  const Bytes pool = std::min(limit_ - kRuntimeOnGpu - sizes.fixed(), sizes.all_experts + contexts);
  setup.pool = Bytes(pool.count() / kGpuAlignment * kGpuAlignment);
  return setup;
}

void GpuCosts::describe(Plan& plan) const {
  if (!options_.gpu_memory) return;
  warn(plan);
  if (placement_.empty()) return;
  const GpuSetup chosen = setup(plan.options.chunk.value_or(1));
  const GpuSizes sizes = gpu_sizes(spec_, layout_, chosen);
  const Bytes context = sizes.page * divide_up(context_, kPageRows);
  const Bytes experts = std::min(sizes.all_experts, chosen.pool - context);
  plan.gpu_items = {{"CUDA runtime", kRuntimeOnGpu},
                    {"resident weights", sizes.weights},
                    {fmt::format("step scratch ({} tokens)", chosen.rows), sizes.scratch},
                    {"experts in transit", sizes.transit},
                    {fmt::format("context KV ({} tokens)", context_), context},
                    {"expert cache", experts},
                    {"context KV of further sequences", chosen.pool - context - experts}};
  std::erase_if(plan.gpu_items, [](const PlanItem& item) { return item.bytes == Bytes(); });
  for (const PlanItem& item : plan.gpu_items) plan.gpu_planned += item.bytes;
}

void GpuCosts::warn(Plan& plan) const {
  const Placement all = first_stages(Placement::stages_of(spec_));
  const size_t layers = spec_.layers.size();
  if (all.attention_count() < layers) {
    plan.warnings.push_back(fmt::format(
        "attention stays on the CPU in {} of {} layers: the GPU lacks their kind of attention or weight type",
        layers - all.attention_count(), layers));
  }
  if (all.feed_forward_count() < layers) {
    plan.warnings.push_back(
        fmt::format("the feed-forward block stays on the CPU in {} of {} layers: the GPU lacks their kind of experts "
                    "or weight type",
                    layers - all.feed_forward_count(), layers));
  }
  if (!all.head) plan.warnings.emplace_back("the head stays on the CPU: the GPU lacks its weight type");
  if (stages_ <= layers && !placement_.empty()) {
    plan.warnings.push_back(
        fmt::format("only {} of {} layers fit on the GPU, without the head; --gpu-memory {}MiB would hold all", stages_,
                    layers, divide_up(least(all, context_).count(), MiB(1).count())));
  }
}

}  // namespace plimsoll
