// The cache folder's limit, the sum of its entries and the next ones to evict. The folder keeps them, so that neither a
// save nor a new process has to list it.
#pragma once

#include "store/cache_thread.h"
#include "store/digest.h"
#include "store/disk_cache_folder.h"

namespace plimsoll {

// Lives while its thread holds the folder's lock.
class DiskCacheLedger {
 public:
  static constexpr Bytes kDefaultLimit = GiB(16);
  using Time = DiskCacheFolder::Time;

  // A listing overwrites `buffer`, whose size decides how many evictions it serves, and ends early with `task`.
  DiskCacheLedger(const DiskCacheFolder& folder, CacheTask& task, std::span<std::byte> buffer);
  DiskCacheLedger(const DiskCacheLedger&) = delete;
  DiskCacheLedger& operator=(const DiskCacheLedger&) = delete;
  ~DiskCacheLedger();

  // False if the folder could not be told.
  bool set_limit(Bytes limit);
  // Comes before what follows. Counts anew if entries came or went without the ledger, as by another program or a kill,
  // and shows `on_new` those that it may not have seen. False if that could not be finished.
  bool catch_up(FunctionRef<void(const std::string& name)> on_new);

  Bytes limit() const { return Bytes(record_.limit); }
  // Evicts the least recently used entries until `size` more would be within the limit.
  void make_room(Bytes size);
  void add(Bytes size) { record_.total += size.count(); }
  void remove(const std::string& name);

 private:
  static constexpr uint64_t kVersion = 1, kNoLimitYet = ~uint64_t{0};

  struct Record {
    uint64_t version = kVersion;
    uint64_t limit = kNoLimitYet;
    uint64_t total = 0;
    int64_t folder_modified = 0;  // when the total was last right
    uint64_t settled = 0;         // 0 while a writer is at work
    uint64_t next = 0, end = 0;   // the unused part of the list of oldest entries
    Digest checksum;

    Digest expected_checksum() const {
      return Digest().then(version, limit, total, folder_modified, settled, next, end);
    }
  };
  struct Use;

  bool store(bool settled);
  std::optional<std::span<Use>> list(FunctionRef<void(const std::string&, const DiskCacheFolder::Facts&)> visit);
  bool evict(const Use& use);
  void evict_listed(uint64_t most);
  void keep_list(std::span<Use> oldest);

  const DiskCacheFolder& folder_;
  CacheTask& task_;
  std::span<std::byte> buffer_;
  Descriptor file_;
  Record record_;
  bool knows_total_ = false;
};

}  // namespace plimsoll
