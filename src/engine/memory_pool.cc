#include "engine/memory_pool.h"

#include <algorithm>

#include "compute/cpu/cpu_device.h"
#include "model/forward.h"
#include "model/inventory.h"
#include "plimsoll/settings.h"

namespace plimsoll {

MemoryPool::MemoryPool(const ModelSpec& spec, const Plan& plan, const PageLayout& layout, DenseCache& dense,
                       ExpertCache& experts, Device& device)
    : spec_(spec),
      size_(plan.pool),
      expert_floor_(ExpertCache::floor_bytes(expert_set(spec, plan.options.pinned_experts))),
      expert_cap_(std::min(plan.experts, plan.options.expert_cache.value_or(Bytes::max()))),
      all_experts_(plan.experts),
      floor_(expert_floor_ + dense.policy().floor_bytes()),
      prefixes_give_way_(!plan.options.prefix_cache),
      dense_(dense),
      experts_(experts),
      device_(device),
      pages_(layout.make_pool()),
      prefixes_(pages_, {.bytes = plan.options.prefix_cache.value_or(Bytes(plan.pool.count() / 4)),
                         .entries = plan.options.prefix_entries,
                         .keeps_latest = !plan.options.prefix_cache}) {}

MemoryPool::Rows MemoryPool::rows_for(const MemoryNeed& need) {
  return {need.rows, need.span, need.tentative > 0 ? need.rows : 0, need.tentative};
}

Bytes MemoryPool::scratch_for(Rows rows) const {
  const Bytes journal =
      rows.tentative > 0 ? StateJournal::bytes_for(journal_shape(spec_, rows.journal, rows.tentative)) : Bytes();
  return CpuDevice::scratch_size(scratch_shape(spec_, rows.chunk, rows.span)).total + journal;
}

Bytes MemoryPool::scratch_for(const MemoryNeed& need) const {
  if (!holds_scratch_) return scratch_for(rows_for(need));
  return need.rows <= scratch_.chunk && need.span == 0 && need.tentative == 0 ? scratch_for(scratch_) : Bytes::max();
}

Bytes MemoryPool::dense_to_spare(MemoryNeed least) const {
  least.other += dense_beyond_floor();
  return expert_floor_ == all_experts_ && can_provide(least) ? dense_beyond_floor() : Bytes();
}

size_t MemoryPool::page_capacity(Bytes other) const {
  return (size_ - floor_ - scratch_for(Rows{1}) - other).count() / pages_.page_bytes().count();
}

bool MemoryPool::can_provide(const MemoryNeed& need) const {
  const Bytes context = pages_.page_bytes() * (pages_.in_use() + need.pages);
  const MemoryNeed step{.rows = std::max(need.rows, 1U), .span = need.span, .tentative = need.tentative};
  return context + scratch_for(step) + need.other + floor_ <= size_;
}

bool MemoryPool::can_afford(const MemoryNeed& need) const {
  constexpr uint64_t kMostShareOfPool = 16;
  const Bytes scratch = scratch_for(need);
  if (streams()) return can_spare(need) && (scratch - scratch_for(Rows{1})) * kMostShareOfPool <= size_;
  return taken(need, scratch) + expert_cap_ + dense_.policy().full_bytes() <= size_;
}

bool MemoryPool::can_spare(const MemoryNeed& need) const { return taken(need, scratch_for(need)) + floor_ <= size_; }

Bytes MemoryPool::taken(const MemoryNeed& need, Bytes scratch) const {
  return pages_.page_bytes() * (pages_.pages() + need.pages) + prefixes_.logits_bytes() + scratch + need.other;
}

// Scratch that is larger than needed is kept if it costs no weight its place, or is too small to matter.
MemoryPool::Rows MemoryPool::scratch_to_have(const MemoryNeed& need) const {
  if (holds_scratch_) return scratch_;
  const bool is_small = scratch_.chunk <= need.rows + kMostDrafts && scratch_.span <= need.span;
  const Bytes for_weights =
      is_small ? std::max(floor_, expert_floor_ + dense_.bytes()) : expert_cap_ + dense_.policy().full_bytes();
  const Rows needed = rows_for(need);
  Rows kept = scratch_.chunk >= need.rows && scratch_.span >= need.span ? scratch_ : needed;
  kept.journal = std::max(scratch_.journal, needed.journal);
  kept.tentative = std::max(scratch_.tentative, needed.tentative);
  return taken(need, scratch_for(kept)) + for_weights <= size_ ? kept : needed;
}

Status MemoryPool::provide(const MemoryNeed& need) {
  CHECK(!scratch_for(need).overflowed());
  const Rows rows = scratch_to_have(need);
  const Bytes scratch = scratch_for(rows);
  while (taken(need, scratch) + floor_ > size_) {
    if (!prefixes_.evict_one()) {
      return does_not_fit("the context memory of {} tokens is taken; clear a sequence, or raise {}",
                          page_capacity() * kPageRows, name_of(Setting::kMemory));
    }
  }
  while (prefixes_give_way_ && taken(need, scratch) + floor_ + dense_beyond_floor() > size_ && prefixes_.evict_idle()) {
  }
  if (rows.chunk != scratch_.chunk || rows.span != scratch_.span) {
    scratch_.chunk = scratch_.span = 0;
    TRY(device_.resize_scratch({}));
  }
  if (rows.journal != scratch_.journal || rows.tentative != scratch_.tentative) {
    scratch_.journal = scratch_.tentative = 0;
    TRY(device_.resize_journal({}));
  }
  // Whichever cache shrinks does so first.
  const Bytes left = size_ - taken(need, scratch), for_dense = left - expert_floor_;
  const Bytes for_experts = std::min(expert_cap_, left - dense_.policy().split(for_dense).bytes());
  if (for_experts < experts_.bytes()) TRY(experts_.resize(for_experts));
  TRY(dense_.resize(for_dense));
  TRY(experts_.resize(for_experts));
  if (rows.chunk != scratch_.chunk) TRY(device_.resize_scratch(scratch_shape(spec_, rows.chunk, rows.span)));
  scratch_ = {rows.chunk, rows.span, scratch_.journal, scratch_.tentative};
  if (rows.journal != scratch_.journal) TRY(device_.resize_journal(journal_shape(spec_, rows.journal, rows.tentative)));
  scratch_ = rows;
  CHECK(experts_.bytes() + dense_.bytes() <= left);
  return {};
}

}  // namespace plimsoll
