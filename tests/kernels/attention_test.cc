#include "kernels/attention.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/instruction_set.h"

namespace plimsoll {
namespace {

using Vector = std::vector<float>;

constexpr float kScoreScale = 0.25F;

float to_half_precision(float value) {
  int exponent = 0;
  value = std::clamp(value, -65504.0F, 65504.0F);
  std::frexp(value, &exponent);
  const int last_bit = std::max(exponent - 11, -24);
  return std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
}

// What a row is worth once it has been stored.
Vector as_stored(Vector row, KvType type) {
  if (type == KvType::kF16) std::ranges::transform(row, row.begin(), to_half_precision);
  const size_t length = row.size() % 32 == 0 ? 32 : 16;
  for (size_t start = 0; type == KvType::kQ8_0 && start < row.size(); start += length) {
    const std::span<float> block(&row[start], length);
    const float largest = std::abs(std::ranges::max(block, {}, [](float value) { return std::abs(value); }));
    const float step = to_half_precision(largest / 127);
    for (float& value : block) {
      value = step == 0 ? 0 : std::clamp(std::nearbyint(value * (1 / step)), -127.0F, 127.0F) * step;
    }
  }
  return row;
}

// Random rows of one head, both in pages and in plain vectors.
class Context {
 public:
  Context(uint32_t head_size, KvTypes types, const std::vector<int32_t>& positions)
      : head_{sizeof(int32_t) * kPageRows, head_size, types}, positions_(positions) {
    for (uint32_t row = 0; row < positions.size(); ++row) {
      if (row % kPageRows == 0) pages_.push_back(memory_.emplace_back(head_.offset + head_.bytes()).data());
      const Vector key = random_row(), value = random_row();
      page_positions(pages_.back())[row % kPageRows] = positions[row];
      store_key_and_value(head_, pages_.back(), row % kPageRows, key.data(), value.data());
      keys_.push_back(as_stored(key, types.keys));
      values_.push_back(as_stored(value, types.values));
      queries_.push_back(random_row());
    }
  }

  // The results for rows [first, first + count), `group` at a time.
  Vector attended(uint32_t first, uint32_t count, uint32_t group) const {
    Vector out(size_t{count} * head_.head_size);
    std::vector<Query> queries;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t row = first + i;
      queries.push_back({queries_[row].data(), &out[size_t{i} * head_.head_size], positions_[row], row + 1});
      if (queries.size() < group && i + 1 < count) continue;
      attend(head_, pages_, kScoreScale, queries);
      queries.clear();
    }
    return out;
  }

  // The scalar twin.
  double error_at(uint32_t row) const {
    std::vector<double> sums(head_.head_size);
    double total = 0;
    for (uint32_t other = 0; other <= row; ++other) {
      if (positions_[other] > positions_[row]) continue;
      const Vector& key = keys_[other];
      const double weight =
          std::exp(kScoreScale * std::inner_product(key.begin(), key.end(), queries_[row].begin(), 0.0));
      total += weight;
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * values_[other][i];
    }
    const Vector out = attended(row, 1, 1);
    double error = 0;
    for (size_t i = 0; i < sums.size(); ++i) error += std::abs(out[i] - sums[i] / total);
    return error / static_cast<double>(sums.size());
  }

 private:
  // Its blocks differ in size, so that a scale from the wrong block shows.
  Vector random_row() {
    Vector row(head_.head_size);
    float size = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      if (i % 16 == 0) size = std::uniform_real_distribution<float>(0.2F, 2)(random_);
      row[i] = std::uniform_real_distribution<float>(-size, size)(random_);
    }
    return row;
  }

  std::mt19937 random_{1};
  KvHead head_;
  std::vector<int32_t> positions_;
  std::vector<std::vector<std::byte>> memory_;
  std::vector<std::byte*> pages_;
  std::vector<Vector> keys_, values_, queries_;
};

std::vector<int32_t> counting(size_t count) {
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

class PagedAttention : public testing::TestWithParam<std::tuple<std::string_view, KvType, KvType>> {
 protected:
  void SetUp() override { ASSERT_TRUE(use_instruction_set(std::get<0>(GetParam()))); }
  void TearDown() override { use_instruction_set(instruction_sets().front()); }
  static KvTypes types() { return {std::get<1>(GetParam()), std::get<2>(GetParam())}; }
};

TEST_P(PagedAttention, MatchesItsScalarTwin) {
  for (const uint32_t head_size : {16, 48, 64, 128}) {
    const Context context(head_size, types(), counting(140));
    for (const uint32_t row : {0, 1, 62, 63, 64, 127, 139}) EXPECT_LT(context.error_at(row), 1e-5) << head_size;
  }
}

TEST_P(PagedAttention, SeesNoLaterPosition) {
  std::vector<int32_t> positions = counting(200);
  std::ranges::shuffle(positions, std::mt19937(2));
  std::fill_n(positions.begin(), kPageRows, kNoPosition);
  positions[100] = kNoPosition;
  const Context context(32, types(), positions);
  for (const uint32_t row : {64, 65, 101, 128, 199}) EXPECT_LT(context.error_at(row), 1e-5) << row;
}

TEST_P(PagedAttention, GivesTheSameBitsHoweverQueriesAreGrouped) {
  const Context context(48, types(), counting(140));
  const Vector alone = context.attended(50, 90, 1);
  for (const uint32_t group : {2U, 7U, 15U, kAttendMostQueries}) {
    EXPECT_EQ(std::memcmp(context.attended(50, 90, group).data(), alone.data(), alone.size() * sizeof(float)), 0);
  }
}

TEST_P(PagedAttention, ReadsBackKeysOfAnyMagnitude) {
  const KvHead head{0, 64, types()};
  std::vector<std::byte> page(head.bytes());
  for (const float size : {0.0F, 1e-30F, 3e-3F, 1.0F, 1e30F}) {
    Vector key(head.head_size), loaded(head.head_size);
    for (size_t i = 0; i < key.size(); ++i) key[i] = size * (static_cast<float>(i) - 20.5F);
    store_key(head, page.data(), 63, key.data());
    load_key(head, page.data(), 63, loaded.data());
    EXPECT_EQ(loaded, as_stored(key, types().keys)) << size;
  }
}

const auto kEveryType = testing::Values(KvType::kF16, KvType::kF32, KvType::kQ8_0);
INSTANTIATE_TEST_SUITE_P(Every, PagedAttention,
                         testing::Combine(testing::ValuesIn(instruction_sets()), kEveryType, kEveryType));

TEST(KvHead, TakesEightAndAHalfBitsAValueInQ8_0) {
  EXPECT_EQ((KvHead{0, 128, {KvType::kQ8_0, KvType::kQ8_0}}.bytes()), 2 * kPageRows * 128 * 17 / 16);
  EXPECT_EQ((KvHead{0, 48, {KvType::kQ8_0, KvType::kF16}}.bytes()), kPageRows * (48 * 9 / 8 + 48 * 2));
}

}  // namespace
}  // namespace plimsoll
