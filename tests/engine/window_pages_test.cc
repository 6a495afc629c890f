// Sliding windows as pages: what they hold, and what they cost beside the plan.
#include <gtest/gtest.h>

#include <random>

#include "model/blocks/gqa.h"
#include "plan/costs.h"
#include "store/prefix_cache.h"

namespace plimsoll {
namespace {

Status grow(PageTable& table, uint32_t count) {
  return table.append(std::vector<Token>(count, 1), static_cast<int32_t>(table.rows()));
}

// A table, and the number that each of its rows was given.
struct NumberedRows {
  PageTable table;
  std::vector<uint32_t> numbers;

  uint32_t& stored(uint32_t row) const {
    return reinterpret_cast<uint32_t*>(table.window_page(row / kPageRows) + sizeof(PageHeader))[row % kPageRows];
  }

  bool sees_its_window(uint32_t end, uint32_t window) const {
    for (uint32_t row = end - std::min(end, window); row < end; ++row) {
      if (stored(row) != numbers[row]) return false;
    }
    return true;
  }

  // As attention does: a page's worth of rows is stored, and then each of them looks back.
  void step(uint32_t count, uint32_t window, std::mt19937& random) {
    ASSERT_TRUE(grow(table, count).ok());
    while (numbers.size() < table.rows()) {
      const auto first = static_cast<uint32_t>(numbers.size()), end = std::min(table.rows(), first + kPageRows);
      for (uint32_t row = first; row < end; ++row) stored(row) = numbers.emplace_back(random());
      for (uint32_t row = first; row < end; ++row) ASSERT_TRUE(sees_its_window(row + 1, window)) << row;
    }
  }
};

TEST(WindowPages, EveryForkSeesItsOwnWindowAndTakesWhatWasForetold) {
  const Bytes page = Mapping::cost(Bytes(1));
  for (const uint32_t window : {1, 2, 64, 65, 66, 200}) {
    SCOPED_TRACE(window);
    std::mt19937 random(window);
    PagePool pool(page, {}, {window, page});
    std::vector<NumberedRows> all;
    while (all.size() < 4) all.push_back({PageTable(pool, Holder::kCaller)});
    for (int round = 0; round < 300 && !HasFailure(); ++round) {
      NumberedRows &one = all[random() % all.size()], &other = all[random() % all.size()];
      const uint32_t kind = random() % 8, rows = one.table.rows();
      const uint32_t count = kind % 2 == 0 ? kPageRows - rows % kPageRows : 1 + random() % (kind < 4 ? 30 : 400);
      if (kind == 0) one = {PageTable(pool, Holder::kCaller)};
      if (kind == 1 || kind == 2) one = {other.table.share(other.table.rows(), Holder::kCaller), other.numbers};
      if (kind <= 2) continue;
      std::optional<PageTable::Checkpoint> checkpoint;
      if (kind == 7) checkpoint = one.table.checkpoint();
      const size_t foretold = pool.pages() + one.table.pages_to_append(count);
      one.step(count, window, random);
      EXPECT_LE(foretold - pool.pages(), 1) << "only a shared last context page may be spared its copy";
      if (checkpoint) {
        one.table.roll_back(*std::move(checkpoint));
        one.numbers.resize(rows);
      }
      for (const NumberedRows& each : all) EXPECT_TRUE(each.sees_its_window(each.table.rows(), window - 1));
    }
  }
}

// Five sliding layers, then a full one, ten times over.
ModelSpec geometry_of_gemma4_31b() {
  const modeling::Gqa sliding{.heads = 32, .kv_heads = 16, .head_size = 256, .window = 1024};
  const modeling::Gqa full{.heads = 32, .kv_heads = 4, .head_size = 512};
  ModelSpec spec{.embedding = {WeightType::Q8_0, 262144, 5376}};
  for (int layer = 1; layer <= 60; ++layer) {
    spec.trunk.push_back({PlainResidual{}, layer % 6 == 0 ? full : sliding});
  }
  return spec;
}

// The pages are real, and stay untouched but for their headers and for what is copied.
class Gemma4At31B : public testing::Test {
 protected:
  Bytes held() const { return pool_.page_bytes() * pool_.pages(); }

  const ModelSpec spec_ = geometry_of_gemma4_31b();
  const Options options_{.threads = 1};
  const Costs costs_{spec_, {}, options_};
  PagePool pool_ = costs_.layout.make_pool();
  const Bytes page_ = pool_.page_bytes(), window_page_ = page_ * 10;
  PageTable sequence_{pool_, Holder::kRequest};
  PrefixCache cache_{pool_, {.bytes = Bytes::max(), .entries = 8}};
};

TEST_F(Gemma4At31B, ASnapshotSharesItsWindowsPages) {
  EXPECT_EQ(pool_.window().kv_bytes * 17, Bytes(891'289'600));
  EXPECT_EQ(page_, Mapping::cost(Bytes(5'242'880 + sizeof(PageHeader))));
  ASSERT_TRUE(grow(sequence_, 2000).ok());
  const Bytes alone = held();
  EXPECT_EQ(alone, page_ * 32 + window_page_ * 17);

  cache_.insert(sequence_);
  EXPECT_EQ(cache_.entries(), 1);
  EXPECT_EQ(held(), alone);
  EXPECT_EQ(cache_.bytes(), alone);

  // The next token copies the window page that it writes to, 52 MB. Each later page leaves one more to the snapshot.
  ASSERT_TRUE(grow(sequence_, 1).ok());
  EXPECT_EQ(held() - alone, window_page_);
  EXPECT_EQ(std::ranges::count_if(sequence_.window_pages(), is_shared), 16);
  ASSERT_TRUE(grow(sequence_, 47).ok());
  EXPECT_EQ(held() - alone, window_page_);
  ASSERT_TRUE(grow(sequence_, 1).ok());
  EXPECT_EQ(held() - alone, window_page_ * 2 + page_);
}

TEST_F(Gemma4At31B, AChunkOfAnyLengthTakesNoMoreThanTheWindow) {
  EXPECT_EQ(sequence_.pages_to_append(32768), 512 + 17 * 10);
  EXPECT_EQ(costs_.sequence_bytes(32768), page_ * 512 + window_page_ * 17);
  EXPECT_EQ(costs_.snapshot_bytes(32768), window_page_ * 17 + page_ + costs_.logits);
}

TEST_F(Gemma4At31B, ThePlanHoldsTheWorstSnapshotAndNoMore) {
  for (const uint32_t context : {100, 512, 1200}) {
    Bytes worst;
    for (const uint32_t rows : {1U, context / 2 + 1, context - 1}) {
      sequence_.truncate(0);
      ASSERT_TRUE(grow(sequence_, rows).ok());
      const PageTable snapshot = sequence_.share(rows, Holder::kPrefixCache);
      worst = std::max(worst, held() + page_ * sequence_.pages_to_append(context - rows));
    }
    EXPECT_EQ(worst + costs_.logits, costs_.sequence_bytes(context) + costs_.snapshot_bytes(context)) << context;
  }
}

}  // namespace
}  // namespace plimsoll
