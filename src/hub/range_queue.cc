#include "hub/range_queue.h"

#include <algorithm>
#include <chrono>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr uint64_t kFlushBytes = 16 << 20;
constexpr std::chrono::milliseconds kMoment(50);

}  // namespace

std::optional<ByteRange> RangeQueue::take() {
  std::unique_lock lock(mutex_);
  const auto is_over = [&] { return !outcome_.ok() || next_ == size_; };
  changed_.wait(lock, [&] { return is_over() || next_ - whole_bytes() <= (kMostRangesAhead - 1) * range_bytes_; });
  if (is_over()) return std::nullopt;
  const ByteRange range{next_, std::min(next_ + range_bytes_, size_), size_};
  // Ranges that grew side by side would leave the file in fragments, and slow to stream from.
  outcome_ = blob_.file().reserve(range.end);
  changed_.notify_all();
  if (!outcome_.ok()) return std::nullopt;
  positions_[range.begin] = range.begin;
  next_ = range.end;
  return range;
}

Status RangeQueue::write(const ByteRange& range, std::string_view piece) {
  const std::scoped_lock lock(mutex_);
  uint64_t& position = positions_.at(range.begin);
  CHECK(piece.size() <= range.end - position);
  TRY(blob_.file().write(position, piece));
  position += piece.size();
  arrived_ += piece.size();
  unflushed_bytes_ += piece.size();
  if (position == range.end) {
    positions_.erase(range.begin);
    changed_.notify_all();
  }
  return unflushed_bytes_ < kFlushBytes ? Status() : save();
}

Status RangeQueue::save() {
  if (saving_.ok()) saving_ = blob_.save(whole_bytes());
  unflushed_bytes_ = 0;
  return saving_;
}

void RangeQueue::stop(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (outcome_.ok()) outcome_ = error;
  changed_.notify_all();
}

Status RangeQueue::outcome() const {
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

void RangeQueue::warn(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  warning_ = message;
}

RangeQueue::State RangeQueue::wait_for(uint64_t wanted_bytes) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kMoment, [&] { return !outcome_.ok() || whole_bytes() >= wanted_bytes; });
  return {whole_bytes(), arrived_, std::exchange(warning_, {})};
}

Status RangeQueue::close() {
  const std::scoped_lock lock(mutex_);
  TRY(save());
  return blob_.file().truncate(whole_bytes());
}

}  // namespace plimsoll
