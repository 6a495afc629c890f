#include "store/dense_cache.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "base/errors.h"
#include "store/fault_in.h"

namespace plimsoll {
namespace {

// Enough to keep the disk busy from one poll to the next. More would only hold up the reads of experts.
constexpr uint32_t kMostInFlight = 48;

}  // namespace

DenseCache::DenseCache(const DenseSet& set, DiskDispatcher& disk, ThreadPool* threads)
    : policy_(set),
      first_of_head_(set.first_of_head),
      band_(set.band),
      disk_(disk),
      threads_(threads),
      homes_(policy_.matrices().size()) {
  split_.streamed = static_cast<uint32_t>(homes_.size());
  size_t largest_group = 0;
  for (const auto& group : policy_.groups()) largest_group = std::max(largest_group, group.size());
  visits_.reserve(policy_.groups().size());
  unsubmitted_.reserve(kMostReadsPerMatrix * largest_group);
  disk_.add(*this);
}

DenseCache::~DenseCache() {
  drop_visits();
  disk_.remove(*this);
}

Status DenseCache::resize(Bytes budget) {
  const DensePolicy::Split wanted = policy_.split(budget);
  if (wanted.streamed == split_.streamed && wanted.buffer == split_.buffer) return {};
  drop_visits();
  split_ = {.streamed = wanted.streamed};
  if (ring_.size() != wanted.buffer) ring_ = Mapping();
  for (uint32_t index = 0; index < homes_.size(); ++index) {
    if (streams(index)) homes_[index] = {};
  }
  split_.streamed = UINT32_MAX;  // if what follows fails, the next call starts afresh
  unread_ = 0;
  for (uint32_t index = 0; index < homes_.size(); ++index) {
    const DensePolicy::Matrix& matrix = policy_.matrices()[index];
    if (matrix.rank < wanted.streamed) continue;
    if (homes_[index].memory.data() == nullptr) {
      TRY_ASSIGN(homes_[index].memory, Mapping::create(matrix.cost));
    }
    unread_ += homes_[index].state == State::kEmpty ? 1 : 0;
  }
  if (ring_.size() != wanted.buffer) {
    TRY_ASSIGN(ring_, Mapping::create(wanted.buffer));
  }
  split_ = wanted;
  return {};
}

Status DenseCache::fill(ReadProgress progress) {
  drop_visits();
  for (uint32_t index = 0; index < homes_.size(); ++index) {
    Home& home = homes_[index];
    if (streams(index) || home.state == State::kFilled) continue;
    std::array<Read, kMostReadsPerMatrix> all{};
    const std::span reads(all.data(), add_reads(policy_.matrices()[index].stored, home.memory.data(), 0, all.data()));
    if (threads_ != nullptr) fault_in(*threads_, reads);
    TRY(disk_.read(reads, progress));
    for (const Read& read : reads) read_ += Bytes(read.needed);
    home.state = State::kFilled;
    --unread_;
  }
  return {};
}

// What was read ahead may have failed long ago, so a group gets a second try.
Status DenseCache::lease(uint32_t group) {
  if (holds_all()) return {};
  if (!visits_.empty() && visits_.front().leased && visits_.front().group != group) visits_.erase(visits_.begin());
  disk_.poll();
  if (!needs_disk(group)) return {};
  const auto await = [&]() -> Status {
    while (true) {
      TRY(await_first());
      if (visits_.front().group == group) break;
      visits_.erase(visits_.begin());
      disk_.poll();
    }
    visits_.front().leased = true;
    return {};
  };
  if (std::ranges::count(visits_, group, &Visit::group) > 0 && await().ok()) return {};
  drop_visits();
  begin_visit(group);
  disk_.poll();
  Status status = await();
  if (!status.ok()) drop_visits();
  return status;
}

std::optional<WeightView> DenseCache::matrix(const StoredMatrix& stored) const {
  const DensePolicy::Matrix* found = policy_.find(stored);
  if (found == nullptr) return std::nullopt;
  const auto wanted = static_cast<uint32_t>(found - policy_.matrices().data());
  if (homes_[wanted].state == State::kFilled) return view_of(stored, homes_[wanted].memory.data());
  CHECK(streams(wanted) && !visits_.empty() && visits_.front().leased);
  size_t at = visits_.front().start;
  for (const uint32_t index : policy_.groups()[visits_.front().group]) {
    if (index == wanted) break;
    if (streams(index)) at += policy_.matrices()[index].cost.count();
  }
  CHECK(at < visits_.front().end);
  return view_of(stored, ring_.data() + at);
}

uint32_t DenseCache::rows_at_once(const StoredMatrix& stored) const {
  if (homes_.empty() || policy_.find(stored) != nullptr) return stored.rows;
  const uint32_t rows = rows_in_band(stored, band_);
  return policy_.find(stored.slice(0, rows)) != nullptr ? rows : stored.rows;
}

bool DenseCache::needs_disk(uint32_t group) const {
  return std::ranges::any_of(policy_.groups()[group],
                             [&](uint32_t index) { return homes_[index].state != State::kFilled; });
}

// Nothing once the cycle has come round to the first visit.
std::optional<uint32_t> DenseCache::next_group() const {
  const auto count = static_cast<uint32_t>(policy_.groups().size());
  for (uint32_t step = 1; last_group_ && step <= count; ++step) {
    const uint32_t group = (*last_group_ + step) % count;
    if (!visits_.empty() && group == visits_.front().group) break;
    if ((uses_head_ || group < first_of_head_) && needs_disk(group)) return group;
  }
  return std::nullopt;
}

void DenseCache::begin_visit(uint32_t group) {
  size_t size = 0;
  for (const uint32_t index : policy_.groups()[group])
    size += streams(index) ? policy_.matrices()[index].cost.count() : 0;
  size_t start = visits_.empty() ? 0 : visits_.back().end;
  if (start + size > ring_.size().count()) start = 0;
  visits_.push_back({group, start, start + size});
  last_group_ = group;
  for (const uint32_t index : policy_.groups()[group]) {
    Home& home = homes_[index];
    if (home.state != State::kEmpty) continue;
    const DensePolicy::Matrix& matrix = policy_.matrices()[index];
    add_reads(matrix.stored, streams(index) ? ring_.data() + start : home.memory.data(), group,
              std::back_inserter(unsubmitted_));
    if (streams(index)) {
      start += matrix.cost.count();
      continue;
    }
    home.state = State::kComing;
    if (threads_ != nullptr) fault_in(*threads_, std::span(unsubmitted_).last(read_count(matrix.stored)));
  }
}

// A visit's place in the ring may still be an earlier one's in part.
bool DenseCache::has_room(const Read& piece) const {
  return std::none_of(visits_.begin(), visits_.end() - 1, [&](const Visit& earlier) {
    return earlier.start < earlier.end && std::less()(ring_.data() + earlier.start, piece.destination + piece.size) &&
           std::less()(piece.destination, ring_.data() + earlier.end);
  });
}

bool DenseCache::is_read(const Visit& visit) const {
  return visit.in_flight == 0 && (&visit != &visits_.back() || unsubmitted_.empty());
}

Status DenseCache::await_first() {
  while (!is_read(visits_.front())) disk_.wait();
  TRY(visits_.front().status);
  for (const uint32_t index : policy_.groups()[visits_.front().group]) {
    if (homes_[index].state != State::kComing) continue;
    homes_[index].state = State::kFilled;
    --unread_;
  }
  return {};
}

void DenseCache::drop_visits() {
  last_group_.reset();
  unsubmitted_.clear();
  while (in_flight_ > 0) disk_.wait();
  visits_.clear();
  for (Home& home : homes_) {
    if (home.state == State::kComing) home.state = State::kEmpty;
  }
}

void DenseCache::start_reads() {
  if (holds_all()) return;
  std::array<Read, kMostInFlight> pieces{};
  const size_t room = std::min(kMostInFlight - in_flight_, disk_.room());
  size_t count = 0;
  while (count < room) {
    if (unsubmitted_.empty()) {
      const std::optional<uint32_t> group = next_group();
      if (!group) break;
      begin_visit(*group);
      continue;
    }
    Read rest = unsubmitted_.front();
    pieces[count] = take_piece(rest);
    if (!has_room(pieces[count])) break;
    unsubmitted_.front() = rest;
    read_ += Bytes(pieces[count++].size);
    ++visits_.back().in_flight;
    if (unsubmitted_.front().size == 0) unsubmitted_.erase(unsubmitted_.begin());
  }
  in_flight_ += static_cast<uint32_t>(count);
  disk_.submit(*this, std::span(pieces).first(count));
}

void DenseCache::finish_read(uint32_t group, const Status& status) {
  Visit& visit = *std::ranges::find(visits_, group, &Visit::group);
  --in_flight_;
  --visit.in_flight;
  if (visit.status.ok()) visit.status = status;
}

}  // namespace plimsoll
