// What the disk cache holds outside the pool. None of it grows with the folder.
#pragma once

#include <algorithm>
#include <cstdint>

#include "plimsoll/bytes.h"

namespace plimsoll {

struct DiskCacheMemory {
  // The reading and the writing thread each have a stack, and a buffer that every entry passes through.
  static constexpr Bytes kStack = KiB(256), kBuffer = MiB(1);
  static constexpr size_t kMostSaves = 256;  // that wait for the writer

  uint32_t context, parallel;
  Bytes logits;

  uint64_t most_saved_tokens() const { return std::max<uint64_t>(uint64_t{context} * (2 * parallel + 6), 1 << 16); }
  // Copies on their way to the disk, and as many on their way back.
  uint32_t most_logits() const {
    return std::max(std::min(parallel, 4U) + 1, static_cast<uint32_t>(KiB(128).count() / logits.count()));
  }

  Bytes total() const {
    constexpr Bytes kPerToken(6), kPerSave(512);  // a token comes with its share of a page's address and keys
    return (kStack + kBuffer) * 2 + kPerSave * kMostSaves + logits * (2 * most_logits()) +
           kPerToken * (most_saved_tokens() + uint64_t{context} * (parallel + 2));
  }
};

}  // namespace plimsoll
