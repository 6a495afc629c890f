#pragma once

#include <memory>

#include "engine/runner.h"
#include "store/digest.h"

namespace plimsoll {

class DiskCache;

// Joins the disk cache to the memory pool. Without a cache_dir it does nothing, and a failure to save costs a warning.
class DiskTier {
 public:
  static Result<DiskTier> open(const ModelSpec& spec, const Options& options, Digest model);
  DiskTier(DiskTier&&) noexcept;
  ~DiskTier();

  bool enabled() const { return cache_ != nullptr; }
  void on_warning(Engine::WarningHandler handler) { on_warning_ = std::move(handler); }

  // Extends `known` with what the disk has of `tokens`, taking the room from the pool. It comes to hold all of them
  // only if the logits that follow are returned too.
  SavedLogits restore(std::span<const Token> tokens, PageTable& known, MemoryPool& memory, Bytes logits_bytes);
  // The pages and the state. The states that were saved at `boundaries` count as used.
  void save(const PageTable& context, std::span<const uint32_t> boundaries);
  // What will be gone by then: the state, if there is one, and the logits, if present.
  void save_ending(const PageTable& context, const SavedLogits& logits);

  Bytes bytes_read() const;
  Bytes bytes_written() const;

 private:
  explicit DiskTier(std::unique_ptr<DiskCache> cache);
  SavedLogits restore_snapshot(std::span<const Token> tokens, PageTable& known, MemoryPool& memory, Bytes logits_bytes);
  SavedLogits restore_logits(const PageTable& context, Bytes logits_bytes);
  void report(const Status& status);

  std::unique_ptr<DiskCache> cache_;
  Engine::WarningHandler on_warning_;
  bool warned_ = false;
};

}  // namespace plimsoll
