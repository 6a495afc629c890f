// Finds the stored page that starts with the most of some tokens, in a number of steps that the page's length bounds.
//
// The pages with one parent form a tree of their tokens. Where a branch begins, a link named by the hash of the tokens
// so far leads to the branch's newest page. Eviction takes the oldest, so it leaves the others within reach.
#pragma once

#include "store/disk_cache_entry.h"

namespace plimsoll {

// With the lock.
void add_to_index(const DiskCacheFolder& folder, const EntryKey& page);

// Nothing if no page with that parent starts with the first of the tokens.
std::optional<EntryKey> find_closest(const DiskCacheFolder& folder, const EntryKey& wanted);

uint32_t common_tokens(std::span<const Token> a, std::span<const Token> b);

}  // namespace plimsoll
