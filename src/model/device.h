#pragma once

#include <limits>
#include <span>

#include "model/batch.h"

namespace plimsoll {

// Where a forward step is computed. The residual stream stays inside between begin() and end(); each block normalises
// it, computes, and adds its result back.
class Device {
 public:
  // The most rows that one call of logits() takes.
  static constexpr uint32_t kMostLogitRows = 16;

  virtual ~Device() = default;

  // The most pages that a step can use, apart from any limit on the host's memory.
  virtual size_t page_capacity() const { return std::numeric_limits<size_t>::max(); }

  // Between steps: holds scratch for steps of up to this many rows, and gives back the rest.
  virtual Status resize_scratch(uint32_t rows) = 0;

  // Embeds the batch, which must live until end().
  virtual Status begin(Batch batch) = 0;
  // In place of begin(), for a step through the draft layer alone. logits() then gives that layer's.
  virtual Status begin_draft(Batch batch) = 0;
  virtual Status attention(uint32_t layer) = 0;
  virtual Status dense_feed_forward(uint32_t layer) = 0;
  virtual Status routed_experts(uint32_t layer) = 0;
  // After the last layer, while the spec is drafting: writes the segments' states. After the trunk, it also stores the
  // rows in the draft layer's cache.
  virtual Status keep_states() = 0;
  // One vocabulary of logits for each of these rows, valid until the next call.
  virtual Result<std::span<const float>> logits(std::span<const uint32_t> rows) = 0;
  // Follows every begin(), even a failed one. The context pages then hold the new rows.
  virtual Status end() = 0;
};

}  // namespace plimsoll
