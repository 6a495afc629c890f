// One file of the disk cache. docs/stored-formats.md describes the format.
#pragma once

#include <vector>

#include "store/cache_thread.h"
#include "store/digest.h"
#include "store/disk_cache_folder.h"
#include "store/pages.h"

namespace plimsoll {

inline constexpr uint32_t kCacheEntryVersion = 1;

// The tokens of an entry, and the hash of all before them.
struct EntryKey {
  Digest parent;
  std::vector<Token> tokens;

  Digest hash() const { return hash_of_first(tokens.size()); }
  Digest hash_of_first(size_t count) const { return parent.then_bytes(std::as_bytes(std::span(tokens).first(count))); }
  std::string name() const;
};

// Lent memory that an entry's body is copied from or to. Outside `begin` to `end` the body has zeros when it is
// written, and is skipped when it is read.
struct EntryBody {
  std::byte* memory;
  Bytes size;
  size_t begin, end;
};

std::string hexadecimal(Digest digest);
Bytes entry_bytes(Bytes body);

// From the header of the entry with this name, if that is valid.
std::optional<EntryKey> read_key(const DiskCacheFolder& folder, const std::string& name);
// A damaged entry is removed, so that it is written again.
bool read_entry(const DiskCacheFolder& folder, const EntryKey& key, EntryBody body, CacheTask& task,
                std::span<std::byte> buffer);
Status write_entry(const DiskCacheFolder& folder, const EntryKey& key, EntryBody body, DiskCacheFolder::Time time,
                   CacheTask& task, std::span<std::byte> buffer);

}  // namespace plimsoll
