#include "store/dense_policy.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/errors.h"
#include "base/mapping.h"
#include "store/direct_read.h"

namespace plimsoll {
namespace {

// One group is in use while the next is read, and none wraps around the buffer's end.
constexpr uint64_t kGroupsInBuffer = 3;

constexpr auto kIdentity = [](const DensePolicy::Matrix& matrix) { return matrix.stored.identity(); };

// The points 1/2, 1/4, 3/4, 1/8, ... are spread evenly however many are taken. This is the place in that sequence of
// the first one that falls in (start, end], both in units of 2^-31.
uint32_t first_hit(uint32_t start, uint32_t end) {
  const uint32_t point = end & ~(std::bit_floor((start ^ end) | 1) - 1);
  uint32_t place = 0;
  for (int bit = 0; bit < 32; ++bit) place = place << 1 | (point >> bit & 1);
  return place;
}

}  // namespace

uint32_t rows_in_band(const StoredMatrix& matrix, Bytes band) {
  const uint64_t bands = divide_up(matrix.size().count(), band.count());
  return round_up(static_cast<uint32_t>(divide_up(uint64_t{matrix.rows}, bands)), kMatmulBandRows);
}

DensePolicy::DensePolicy(const DenseSet& set) : groups_(set.groups.size()) {
  for (const auto& group : set.groups) {
    for (const StoredMatrix& stored : group) matrices_.push_back({stored, Mapping::cost(read_buffer_bytes(stored)), 0});
  }
  std::ranges::sort(matrices_, {}, kIdentity);
  matrices_.erase(std::ranges::unique(matrices_, {}, kIdentity).begin(), matrices_.end());
  matrices_.shrink_to_fit();
  std::vector<std::vector<uint32_t>> users(matrices_.size());
  for (uint32_t group = 0; group < groups_.size(); ++group) {
    for (const StoredMatrix& stored : set.groups[group]) {
      const auto index = static_cast<uint32_t>(find(stored) - matrices_.data());
      if (std::ranges::count(groups_[group], index) > 0) continue;
      groups_[group].push_back(index);
      users[index].push_back(group);
    }
  }

  Split split;
  for (const Matrix& matrix : matrices_) split.kept += matrix.cost;
  splits_.reserve(matrices_.size() + 1);
  splits_.push_back(split);
  std::vector<Bytes> streamed_by_group(groups_.size());
  for (const uint32_t index : streaming_order()) {
    Matrix& matrix = matrices_[index];
    matrix.rank = split.streamed++;
    split.kept -= matrix.cost;
    for (const uint32_t group : users[index]) {
      split.read += matrix.stored.size();
      largest_group_ = std::max(largest_group_, streamed_by_group[group] += matrix.cost);
    }
    split.buffer = largest_group_ * kGroupsInBuffer;
    splits_.push_back(split);
  }
}

// A matrix that a loop uses several times would be read as often, so those come last.
std::vector<uint32_t> DensePolicy::streaming_order() const {
  double total = 0;
  for (const auto& group : groups_) {
    for (const uint32_t index : group) total += static_cast<double>(matrices_[index].cost.count());
  }
  std::vector<std::pair<uint32_t, uint32_t>> uses_and_hit(matrices_.size());
  double done = 0;
  const auto place = [&] { return static_cast<uint32_t>(done / total * 0x1p31); };
  for (const auto& group : groups_) {
    for (const uint32_t index : group) {
      const uint32_t start = place();
      done += static_cast<double>(matrices_[index].cost.count());
      uses_and_hit[index] = {uses_and_hit[index].first + 1, first_hit(start, place())};
    }
  }
  std::vector<uint32_t> order(matrices_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t index) { return uses_and_hit[index]; });
  return order;
}

DensePolicy::Split DensePolicy::split(Bytes budget) const {
  const auto fitting = std::ranges::find_if(splits_, [&](const Split& each) { return each.bytes() <= budget; });
  if (fitting != splits_.end()) return *fitting;
  CHECK(budget >= largest_group_);
  Split least = splits_.back();
  least.buffer = largest_group_ * (budget.count() / largest_group_.count());
  return least;
}

const DensePolicy::Matrix* DensePolicy::find(const StoredMatrix& stored) const {
  const auto found = std::ranges::lower_bound(matrices_, stored.identity(), {}, kIdentity);
  return found != matrices_.end() && kIdentity(*found) == stored.identity() ? &*found : nullptr;
}

}  // namespace plimsoll
