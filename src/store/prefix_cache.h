#pragma once

#include <functional>
#include <list>
#include <optional>
#include <span>

#include "store/pages.h"

namespace plimsoll {

// The logits that follow the first `rows` tokens of a sequence.
struct SavedLogits {
  Mapping memory;
  uint32_t rows = 0;

  bool present() const { return rows != 0; }
  float* data() const { return reinterpret_cast<float*>(memory.data()); }
};

// Snapshots of finished work, found again by their tokens. One engine has one model and one arithmetic, so here the
// tokens are the whole key; comparing them directly also resumes at any token, not only at the end of a page. A
// stateful model's state exists only at the end of a snapshot, so it resumes only there.
class PrefixCache {
 public:
  struct Limits {
    Bytes bytes;
    uint32_t entries = 0;
    // The latest conversation and the newest snapshot may pass `bytes`.
    bool keeps_latest = false;
  };

  struct Hit {
    PageTable context;              // all of the tokens only if `logits` is set; else at least one is left to compute
    const float* logits = nullptr;  // valid until unpin()
  };

  PrefixCache(PagePool& pool, Limits limits) : pool_(pool), limits_(limits) {}

  // The longest match, whose snapshot is pinned. A miss is an empty context.
  Hit restore(std::span<const Token> tokens);
  // The number of rows that restore() would give.
  uint32_t match(std::span<const Token> tokens) const;
  // Makes room for snapshots that are about to be computed, from free room first. Says whether it evicted.
  bool reserve(uint32_t entries, Bytes bytes);
  void unpin();

  // Whether a snapshot of this size could ever be kept.
  bool admits(uint32_t rows, Bytes logits) const;
  // The snapshots of the same tokens at `boundaries` count as used after it, in that order, and as its conversation.
  void insert(const PageTable& context, SavedLogits logits = {}, std::span<const uint32_t> boundaries = {});
  // Drops the least recently used snapshot that is not pinned, the latest conversation last. False if there is none,
  // and the last resort has nothing to drop either.
  bool evict_one();
  // The same, but never of the latest conversation.
  bool evict_idle() { return evict_oldest(true); }
  void set_last_resort(std::function<bool()> drop_one) { last_resort_ = std::move(drop_one); }

  size_t entries() const { return snapshots_.size(); }
  Bytes logits_bytes() const;
  Bytes bytes() const { return pool_.page_bytes() * pool_.held_by(Holder::kPrefixCache) + logits_bytes(); }

 private:
  struct Snapshot {
    PageTable context;
    SavedLogits logits;
    bool pinned = false;
    bool conversation = false;
  };
  using Snapshots = std::list<Snapshot>;  // least recently used first

  uint32_t usable_rows(const Snapshot& snapshot, std::span<const Token> tokens) const;
  Bytes added_bytes(const PageTable& context) const;
  bool absorb(const PageTable& context, SavedLogits& logits);
  bool evict_to_fit(uint32_t entries, const PageTable* context, Bytes bytes);
  bool evict_oldest(bool spare_conversation);
  bool becomes_conversation(uint32_t rows);
  void renew_boundaries(const PageTable& context, std::span<const uint32_t> boundaries, bool conversation);

  PagePool& pool_;
  Limits limits_;
  Snapshots snapshots_;
  std::function<bool()> last_resort_;
};

}  // namespace plimsoll
