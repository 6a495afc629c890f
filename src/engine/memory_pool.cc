#include "engine/memory_pool.h"

#include <algorithm>

#include "compute/cpu/cpu_device.h"
#include "model/forward.h"
#include "model/inventory.h"
#include "plimsoll/settings.h"

namespace plimsoll {

MemoryPool::MemoryPool(const ModelSpec& spec, const Plan& plan, const PageLayout& layout, ExpertCache& experts,
                       Device& device)
    : spec_(spec),
      size_(plan.pool),
      expert_floor_(ExpertCache::floor_bytes(expert_set(spec, plan.options.pinned_experts))),
      expert_cap_(std::min(plan.experts, plan.options.expert_cache.value_or(Bytes::max()))),
      experts_(experts),
      device_(device),
      pages_(layout.make_pool()),
      prefixes_(pages_, {.bytes = plan.options.prefix_cache.value_or(Bytes(plan.pool.count() / 4)),
                         .entries = plan.options.prefix_entries,
                         .keeps_latest = !plan.options.prefix_cache}) {}

Bytes MemoryPool::scratch_for(uint32_t rows) const { return CpuDevice::scratch_size(scratch_shape(spec_, rows)).total; }

size_t MemoryPool::page_capacity() const {
  return (size_ - expert_floor_ - scratch_for(1)).count() / pages_.page_bytes().count();
}

bool MemoryPool::can_provide(const MemoryNeed& need) const {
  const Bytes context = pages_.page_bytes() * (pages_.in_use() + need.pages);
  return context + scratch_for(std::max(need.rows, 1U)) + need.other + expert_floor_ <= size_;
}

bool MemoryPool::can_spare(const MemoryNeed& need) const { return taken(need, need.rows) + expert_floor_ <= size_; }

Bytes MemoryPool::taken(const MemoryNeed& need, uint32_t scratch_rows) const {
  return pages_.page_bytes() * (pages_.pages() + need.pages) + prefixes_.logits_bytes() + scratch_for(scratch_rows) +
         need.other;
}

Status MemoryPool::provide(const MemoryNeed& need) {
  // Scratch that is larger than needed is kept if it costs no expert its place, or is too small to matter.
  constexpr uint32_t kFewRows = 16;
  const Bytes wanted_by_experts = scratch_rows_ <= need.rows + kFewRows ? expert_floor_ : expert_cap_;
  const bool keeps_scratch = scratch_rows_ >= need.rows && taken(need, scratch_rows_) + wanted_by_experts <= size_;
  const uint32_t rows = keeps_scratch ? scratch_rows_ : need.rows;

  while (taken(need, rows) + expert_floor_ > size_) {
    if (!prefixes_.evict_one()) {
      return does_not_fit("the context memory of {} tokens is taken; clear a sequence, or raise {}",
                          page_capacity() * kPageRows, name_of(Setting::kMemory));
    }
  }
  if (rows != scratch_rows_) {
    scratch_rows_ = 0;
    TRY(device_.resize_scratch({}));
  }
  TRY(experts_.resize(std::min(expert_cap_, size_ - taken(need, rows))));
  if (rows != scratch_rows_) TRY(device_.resize_scratch(scratch_shape(spec_, rows)));
  scratch_rows_ = rows;
  CHECK(taken(need, rows) + experts_.bytes() <= size_);
  return {};
}

}  // namespace plimsoll
