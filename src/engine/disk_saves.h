#pragma once

#include <list>

#include "store/disk_cache.h"
#include "store/disk_cache_memory.h"
#include "store/prefix_cache.h"

namespace plimsoll {

// The prefixes that are on their way to the disk. Each shares its pages with the pool until it is written or dropped.
class DiskSaves {
 public:
  using Duration = CacheThread::Duration;
  // A request's last page is still growing when it reaches the end of its prompt, or a snapshot.
  enum class LastPage : bool { kLeftOut, kIncluded };

  // The writer's first task is to bring the folder up to date. It counts as hung after `timeout` without a heartbeat.
  DiskSaves(std::shared_ptr<DiskCache> cache, std::unique_ptr<CacheThread> writer, DiskCacheMemory limits,
            const Duration& timeout);
  ~DiskSaves();

  // The pages, the state if there is one, and the logits if present.
  void add(const PageTable& context, LastPage last_page, const SavedLogits& logits,
           std::span<const uint32_t> boundaries);
  // Lets go of what has been written.
  void collect();
  // Gives one back to the pool, written or not. False if there is none.
  bool drop_one();
  void drop_all();

  bool empty() const { return saves_.empty(); }
  // Whether there are saves, and they are worth a request's waiting for.
  bool will_finish_soon() const;
  // Whether one of them starts with more than `rows` of the tokens.
  bool has_more_than(uint32_t rows, std::span<const Token> tokens) const;
  void wait(Duration most) const { writer_->wait_until_idle(most); }
  // Waits until all are written, or the writer hangs.
  void flush();

  // Why a prefix was not saved, for the first such since the last call.
  std::optional<std::string> take_failure() { return std::exchange(failure_, std::nullopt); }

 private:
  class Task;
  struct Save {
    std::shared_ptr<Task> task;
    CacheTask::Clock::time_point added = CacheTask::Clock::now();
    std::vector<PageTable> held;
    Mapping logits;
  };

  void drop(std::list<Save>::iterator save);
  void note_too_slow();

  std::shared_ptr<DiskCache> cache_;
  std::unique_ptr<CacheThread> writer_;
  DiskCacheMemory limits_;
  const Duration& timeout_;
  std::list<Save> saves_;  // in the order in which they are written
  std::optional<std::string> failure_;
};

}  // namespace plimsoll
