#pragma once

#include <memory>

#include "engine/disk_fetch.h"
#include "plimsoll/engine.h"

namespace plimsoll {

// An engine's use of the cache folder. Threads of its own read and write it, and a failure to save costs a warning.
class DiskTier {
 public:
  // Null without a cache_dir.
  static Result<std::unique_ptr<DiskTier>> open(const Model& model, const Plan& plan, Digest identity);

  DiskSaves& saves() { return saves_; }
  std::unique_ptr<DiskFetch> fetch(std::span<const Token> tokens);

  // Lets go of what has been saved, and gives the one warning if something could not be.
  void collect(const Engine::WarningHandler& on_warning);
  // For when every running request waits for the disk. It returns soon enough for new ones not to notice.
  void pause() const;
  // Gives the writer a while to index what others have added to the folder, so that the first request finds it.
  void wait_until_indexed();

  Bytes bytes_read() const { return reader_.cache->bytes_read(); }
  Bytes bytes_written() const { return reader_.cache->bytes_written(); }

  // How long a thread may give no heartbeat, or a save lag, before requests go on without it.
  CacheThread::Duration timeout = std::chrono::seconds(5);

 private:
  DiskTier(std::shared_ptr<DiskCache> cache, std::unique_ptr<CacheThread> reader, std::unique_ptr<CacheThread> writer,
           DiskCacheMemory limits)
      : reader_{cache, std::move(reader), limits, timeout},
        saves_(std::move(cache), std::move(writer), limits, timeout) {}

  DiskReader reader_;
  DiskSaves saves_;
  bool warned_ = false;
};

}  // namespace plimsoll
