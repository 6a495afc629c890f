#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "hub/http.h"
#include "hub/partial_blob.h"

namespace plimsoll {

// Hands out the ranges that a blob lacks, in order, to the threads that fetch them, and writes what they bring straight
// to its place. Only so many are out past the first gap, which bounds what an interruption loses.
class RangeQueue {
 public:
  static constexpr uint64_t kMostRangesAhead = 16;

  RangeQueue(PartialBlob& blob, uint64_t size, uint64_t range_bytes)
      : blob_(blob), size_(size), range_bytes_(range_bytes), next_(blob.saved_bytes()), arrived_(next_) {}

  // Nothing once all are handed out, or after a stop.
  std::optional<ByteRange> take();
  // The next bytes of a range that take() gave.
  Status write(const ByteRange& range, std::string_view piece);
  // The first error stays.
  void stop(const Error& error);
  Status outcome() const;
  // Keeps the latest for wait_for().
  void warn(const std::string& message);

  struct State {
    uint64_t whole_bytes;  // before the first gap
    uint64_t arrived_bytes;
    std::string warning;
  };
  // Returns when that many bytes are whole, or after a moment.
  State wait_for(uint64_t wanted_bytes);
  // Saves what is whole and frees the rest, once the threads have ended.
  Status close();

 private:
  uint64_t whole_bytes() const { return positions_.empty() ? next_ : positions_.begin()->second; }
  Status save();

  PartialBlob& blob_;
  const uint64_t size_;
  const uint64_t range_bytes_;

  mutable std::mutex mutex_;  // guards the rest, and is held while flushing, so that a slow disk holds the writers back
  std::condition_variable changed_;
  uint64_t next_;
  uint64_t arrived_;
  std::map<uint64_t, uint64_t> positions_;  // how far each unfinished range is, by its beginning
  uint64_t unflushed_bytes_ = 0;
  Status saving_;  // a flush that failed may have lost bytes, though the next one succeeds
  Status outcome_;
  std::string warning_;
};

}  // namespace plimsoll
