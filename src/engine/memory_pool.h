#pragma once

#include "compute/device.h"
#include "model/page_layout.h"
#include "model/spec.h"
#include "plimsoll/plan.h"
#include "store/expert_cache.h"
#include "store/prefix_cache.h"

namespace plimsoll {

// What a step, or an edit of a sequence, is about to take.
struct MemoryNeed {
  uint32_t rows = 0;
  size_t pages = 0;
  Bytes other;
};

// Shares the plan's pool between context pages, step scratch, cached prefixes and experts. Memory changes hands only
// here, between steps, and is always given back before it is taken.
class MemoryPool {
 public:
  MemoryPool(const ModelSpec& spec, const Plan& plan, const PageLayout& layout, ExpertCache& experts, Device& device);

  PagePool& pages() { return pages_; }
  const PagePool& pages() const { return pages_; }
  PrefixCache& prefixes() { return prefixes_; }
  const PrefixCache& prefixes() const { return prefixes_; }
  Bytes scratch_bytes() const { return scratch_for(scratch_rows_); }

  // The most pages that can be in use at once.
  size_t page_capacity() const;
  // Whether it could be had by dropping every idle prefix and shrinking the expert cache to its floor.
  bool can_provide(const MemoryNeed& need) const;
  // The same, without dropping any prefix.
  bool can_spare(const MemoryNeed& need) const;
  // Frees that much, and gives the experts whatever else is unused.
  Status provide(const MemoryNeed& need);

 private:
  Bytes scratch_for(uint32_t rows) const;
  Bytes taken(const MemoryNeed& need, uint32_t scratch_rows) const;

  const ModelSpec& spec_;
  Bytes size_, expert_floor_, expert_cap_;
  ExpertCache& experts_;
  Device& device_;
  PagePool pages_;
  PrefixCache prefixes_;
  uint32_t scratch_rows_ = 0;
};

}  // namespace plimsoll
