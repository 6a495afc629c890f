#pragma once

#include "compute/device.h"
#include "model/page_layout.h"
#include "model/spec.h"
#include "plimsoll/plan.h"
#include "store/dense_cache.h"
#include "store/expert_cache.h"
#include "store/prefix_cache.h"

namespace plimsoll {

// What a step, or an edit of a sequence, is about to take.
struct MemoryNeed {
  uint32_t rows = 0;
  size_t pages = 0;
  Bytes other;
  uint32_t span = 0;       // the rows of a span, which takes `rows` at a time
  uint32_t tentative = 0;  // how many of its sequences have such rows
};

// Shares the plan's pool between context pages, step scratch, cached prefixes and weights. Memory changes hands only
// here, between steps, and is always given back before it is taken.
class MemoryPool {
 public:
  MemoryPool(const ModelSpec& spec, const Plan& plan, const PageLayout& layout, DenseCache& dense, ExpertCache& experts,
             Device& device);

  PagePool& pages() { return pages_; }
  const PagePool& pages() const { return pages_; }
  PrefixCache& prefixes() { return prefixes_; }
  const PrefixCache& prefixes() const { return prefixes_; }
  Bytes scratch_bytes() const { return scratch_for(scratch_); }
  bool streams() const { return experts_.bytes() < all_experts_ || dense_.bytes() < dense_.policy().full_bytes(); }
  // What a need must leave, if no dense weight is to stream.
  Bytes dense_beyond_floor() const { return dense_.policy().full_bytes() - dense_.policy().floor_bytes(); }
  // The same, for a step that could make do with `least`; nothing where smaller steps would only read more.
  Bytes dense_to_spare(MemoryNeed least) const;

  // The most pages that can be in use at once.
  size_t page_capacity(Bytes other = {}) const;
  // Whether it could be had by dropping every idle prefix and shrinking the caches of weights to their floors.
  bool can_provide(const MemoryNeed& need) const;
  // Whether it is worth having for a guess: it takes no prefix's place, and little of the weights'.
  bool can_afford(const MemoryNeed& need) const;
  // As can_provide(), without dropping any prefix.
  bool can_spare(const MemoryNeed& need) const;
  // Frees that much, and gives whatever else is unused to dense weights, and then to experts.
  Status provide(const MemoryNeed& need);
  // While a span is under way, the scratch that was provided for it stays, and other steps must fit into it.
  void hold_scratch(bool holds) { holds_scratch_ = holds; }
  bool holds_scratch() const { return holds_scratch_; }

 private:
  struct Rows {
    uint32_t chunk = 0, span = 0;
    uint32_t journal = 0, tentative = 0;  // the rows of the journal, and its sequences
  };

  static Rows rows_for(const MemoryNeed& need);

  Bytes scratch_for(Rows rows) const;
  Bytes scratch_for(const MemoryNeed& need) const;
  Bytes taken(const MemoryNeed& need, Bytes scratch) const;
  Rows scratch_to_have(const MemoryNeed& need) const;

  const ModelSpec& spec_;
  Bytes size_, expert_floor_, expert_cap_, all_experts_;
  Bytes floor_;  // of both caches of weights
  bool prefixes_give_way_;
  DenseCache& dense_;
  ExpertCache& experts_;
  Device& device_;
  PagePool pages_;
  PrefixCache prefixes_;
  Rows scratch_;
  bool holds_scratch_ = false;
};

}  // namespace plimsoll
