#include "store/prefix_cache.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll {

uint32_t PrefixCache::usable_rows(const Snapshot& snapshot, std::span<const Token> tokens) const {
  uint32_t rows = snapshot.context.common_rows(tokens);
  // Without its logits, the last token has to be computed again.
  if (rows > 0 && rows == tokens.size() && snapshot.logits.rows != rows) --rows;
  return !pool_.stateful() || rows == snapshot.context.rows() ? rows : 0;
}

uint32_t PrefixCache::match(std::span<const Token> tokens) const {
  uint32_t longest = 0;
  for (const Snapshot& snapshot : snapshots_) longest = std::max(longest, usable_rows(snapshot, tokens));
  return longest;
}

PrefixCache::Hit PrefixCache::restore(std::span<const Token> tokens) {
  const uint32_t rows = match(tokens);
  if (rows == 0) return {PageTable(pool_, Holder::kRequest)};
  const auto newest = std::find_if(snapshots_.rbegin(), snapshots_.rend(),
                                   [&](const Snapshot& snapshot) { return usable_rows(snapshot, tokens) == rows; });
  CHECK(newest != snapshots_.rend());
  snapshots_.splice(snapshots_.end(), snapshots_, std::prev(newest.base()));
  Snapshot& snapshot = snapshots_.back();
  CHECK(!pool_.stateful() || rows == snapshot.context.rows());
  snapshot.pinned = true;
  return {snapshot.context.share(rows, Holder::kRequest), rows == tokens.size() ? snapshot.logits.data() : nullptr};
}

bool PrefixCache::reserve(uint32_t entries, Bytes bytes) {
  const size_t before = snapshots_.size();
  evict_to_fit(entries, nullptr, bytes);
  return snapshots_.size() < before;
}

void PrefixCache::unpin() {
  for (Snapshot& snapshot : snapshots_) snapshot.pinned = false;
}

bool PrefixCache::admits(uint32_t rows, Bytes logits) const {
  const Bytes size = pool_.page_bytes() * pool_.pages_for(rows) + logits;
  return rows > 0 && limits_.entries > 0 && (limits_.keeps_latest || size <= limits_.bytes);
}

void PrefixCache::insert(const PageTable& context, SavedLogits logits, std::span<const uint32_t> boundaries) {
  if (!context.can_resume() || !admits(context.rows(), logits.memory.size())) return;
  if (!absorb(context, logits)) return renew_boundaries(context, boundaries, false);
  const bool conversation = becomes_conversation(context.rows());
  renew_boundaries(context, boundaries, conversation);
  const bool fits = evict_to_fit(1, &context, logits.memory.size());
  if (!fits && !limits_.keeps_latest) return;
  if (snapshots_.size() >= limits_.entries && !evict_oldest(true) && !evict_oldest(false)) return;
  snapshots_.push_back({context.share(context.rows(), Holder::kPrefixCache), std::move(logits), false, conversation});
  CHECK(snapshots_.size() <= limits_.entries);
  renew_boundaries(context, boundaries, conversation);
}

// Clients rewrite the last turn more often than not, so the snapshots before it outlast those at its end.
void PrefixCache::renew_boundaries(const PageTable& context, std::span<const uint32_t> boundaries, bool conversation) {
  for (const uint32_t rows : boundaries) {
    const auto snapshot = std::ranges::find_if(snapshots_, [&](const Snapshot& it) {
      return it.context.rows() == rows && it.context.common_rows(context) == rows;
    });
    if (snapshot == snapshots_.end()) continue;
    snapshot->conversation |= conversation;
    snapshots_.splice(snapshots_.end(), snapshots_, snapshot);
  }
}

// Drops the snapshots that a new one makes redundant, keeping their logits. False if it is redundant itself.
bool PrefixCache::absorb(const PageTable& context, SavedLogits& logits) {
  for (auto snapshot = snapshots_.end(); snapshot != snapshots_.begin();) {
    --snapshot;
    const uint32_t common = snapshot->context.common_rows(context), own = snapshot->context.rows();
    if (pool_.stateful() && (own != common || context.rows() != common)) continue;
    if (common == context.rows() && (!logits.present() || logits.rows == snapshot->logits.rows)) {
      snapshots_.splice(snapshots_.end(), snapshots_, snapshot);
      return false;
    }
    if (common != own || snapshot->pinned) continue;
    if (!logits.present() && admits(context.rows(), snapshot->logits.memory.size())) {
      logits = std::exchange(snapshot->logits, {});
    }
    if (!snapshot->logits.present()) snapshot = snapshots_.erase(snapshot);
  }
  return true;
}

Bytes PrefixCache::added_bytes(const PageTable& context) const {
  uint64_t pages = 0;
  const auto add = [&](std::byte* page) {
    if (header_of(page).held_by(Holder::kPrefixCache) == 0) pages += header_of(page).size_in_pages;
  };
  std::ranges::for_each(context.pages(), add);
  std::ranges::for_each(context.state_pages(), add);
  return pool_.page_bytes() * pages;
}

bool PrefixCache::evict_to_fit(uint32_t entries, const PageTable* context, Bytes extra) {
  const auto fits = [&] {
    const Bytes total = bytes() + extra + (context != nullptr ? added_bytes(*context) : Bytes());
    return snapshots_.size() + entries <= limits_.entries && total <= limits_.bytes;
  };
  while (!fits()) {
    if (!evict_oldest(limits_.keeps_latest)) return false;
  }
  return true;
}

bool PrefixCache::evict_one() { return evict_oldest(true) || evict_oldest(false) || (last_resort_ && last_resort_()); }

bool PrefixCache::evict_oldest(bool spare_conversation) {
  const auto victim = std::ranges::find_if(snapshots_, [&](const Snapshot& snapshot) {
    return !snapshot.pinned && !(spare_conversation && snapshot.conversation);
  });
  if (victim == snapshots_.end()) return false;
  snapshots_.erase(victim);
  return true;
}

// Clients send short side requests, such as for a title, between turns. Those do not become the conversation.
bool PrefixCache::becomes_conversation(uint32_t rows) {
  constexpr uint64_t kSideRequestRatio = 4;
  const auto is_much_longer = [&](const Snapshot& snapshot) {
    return snapshot.conversation && kSideRequestRatio * rows < snapshot.context.rows();
  };
  if (std::ranges::any_of(snapshots_, is_much_longer)) return false;
  for (Snapshot& snapshot : snapshots_) snapshot.conversation = false;
  return true;
}

Bytes PrefixCache::logits_bytes() const {
  Bytes total;
  for (const Snapshot& snapshot : snapshots_) total += snapshot.logits.memory.size();
  return total;
}

}  // namespace plimsoll
