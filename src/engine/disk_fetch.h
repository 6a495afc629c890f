#pragma once

#include "engine/disk_saves.h"
#include "engine/memory_pool.h"

namespace plimsoll {

// What all fetches of an engine share.
struct DiskReader {
  std::shared_ptr<DiskCache> cache;
  std::unique_ptr<CacheThread> thread;
  DiskCacheMemory limits;
  const CacheThread::Duration& timeout;
  uint32_t logits_held = 0;

  bool hangs() const { return thread->since_heartbeat() >= timeout; }
};

// Brings one request what the disk has of its tokens: the reader looks them up, the pool makes room, and the reader
// fills it. No call waits. If the reader hangs, the request goes on with what has arrived.
class DiskFetch {
 public:
  DiskFetch(DiskReader& reader, const DiskSaves& saves, std::span<const Token> tokens);
  DiskFetch(const DiskFetch&) = delete;
  DiskFetch& operator=(const DiskFetch&) = delete;
  ~DiskFetch();

  // True once it is over. `known` has then been extended, and holds all tokens only if there are logits to take.
  bool advance(PageTable& known, MemoryPool& memory);
  SavedLogits take_logits() { return std::move(logits_); }
  // Whether it began so lately that a quick disk may be about to answer.
  bool is_fresh() const;

 private:
  class Lookup;
  class Reading;

  void look_up(uint32_t least, uint32_t most);
  bool start_reading(PageTable& known, MemoryPool& memory);
  bool finish_reading(PageTable& known);
  void let_go_of_logits();

  DiskReader& reader_;
  const DiskSaves& saves_;
  std::shared_ptr<const std::vector<Token>> tokens_;
  CacheTask::Clock::time_point began_ = CacheTask::Clock::now();
  bool stateful_ = false, holds_logits_ = false;
  std::shared_ptr<Lookup> lookup_;
  std::shared_ptr<Reading> reading_;
  std::optional<PageTable> context_;  // which is being filled
  SavedLogits logits_;
};

}  // namespace plimsoll
