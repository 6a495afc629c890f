#include "store/prefix_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace plimsoll {
namespace {

using Tokens = std::vector<Token>;
using Boundaries = std::vector<uint32_t>;

Tokens run_of(Token first, size_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

class Prefixes : public testing::Test {
 protected:
  // As a request does: resumes what is cached, computes the rest, and leaves a snapshot.
  void compute(PrefixCache& cache, const Tokens& tokens, bool with_logits = false, const Boundaries& boundaries = {}) {
    PageTable context = cache.restore(tokens).context;
    cache.unpin();
    ASSERT_TRUE(context.append(std::span(tokens).subspan(context.rows()), static_cast<int32_t>(context.rows())).ok());
    SavedLogits logits;
    if (with_logits) {
      logits = {*Mapping::create(page_), context.rows()};
      *logits.data() = static_cast<float>(tokens.back());
    }
    cache.insert(context, std::move(logits), boundaries);
  }

  static Tokens longer(Tokens tokens) {
    tokens.push_back(-1);
    return tokens;
  }
  static bool holds(const PrefixCache& cache, const Tokens& tokens) {
    return cache.match(longer(tokens)) == tokens.size();
  }

  const Bytes page_ = Mapping::cost(Bytes(sizeof(PageHeader)));
  PagePool pool_{page_};
  PagePool stateful_{page_, page_ * 2};  // with its header, a block is three pages
};

TEST_F(Prefixes, ResumesAtAnyCommonTokenAndTheLongestWins) {
  PrefixCache cache(pool_, {.bytes = page_ * 100, .entries = 8});
  compute(cache, {1, 2, 3, 4, 5}, true);
  compute(cache, {1, 2, 9});
  EXPECT_EQ(cache.match(Tokens{1, 2, 7}), 2);
  EXPECT_EQ(cache.match(Tokens{1, 2, 3, 4, 7}), 4);
  EXPECT_EQ(cache.match(Tokens{1, 2, 3, 4, 5, 6}), 5);
  EXPECT_EQ(cache.match(Tokens{7, 1}), 0);
  EXPECT_EQ(cache.match(Tokens{1, 2, 3, 4}), 3) << "the last token is computed again, for its logits";
  const PrefixCache::Hit whole = cache.restore(Tokens{1, 2, 3, 4, 5});
  EXPECT_EQ(whole.context.rows(), 5);
  EXPECT_EQ(*whole.logits, 5);
}

TEST_F(Prefixes, StateThatCannotBeCutBackIsFoundOnlyWhole) {
  PrefixCache cache(stateful_, {.bytes = page_ * 100, .entries = 8});
  compute(cache, {1, 2});
  compute(cache, {1, 2, 3, 4, 5});
  EXPECT_EQ(cache.match(Tokens{1, 2, 3, 4, 7}), 2);
  EXPECT_EQ(cache.match(Tokens{1, 2, 3, 4, 5, 6}), 5);
  EXPECT_EQ(cache.match(Tokens{1, 7}), 0);
}

TEST_F(Prefixes, AStateIsCopiedOnWriteAndLostByCuttingBack) {
  PageTable table(stateful_, Holder::kRequest);
  EXPECT_EQ(table.pages_to_append(1), 4);
  ASSERT_TRUE(table.append(Tokens{1, 2}, 0).ok());
  *table.recurrent_state() = std::byte{7};
  EXPECT_EQ(table.pages_to_append(1), 0);

  PageTable::Checkpoint checkpoint = table.checkpoint();
  EXPECT_EQ(table.pages_to_append(1), 3);
  ASSERT_TRUE(table.append(Tokens{3}, 2).ok());
  EXPECT_EQ(std::exchange(*table.recurrent_state(), std::byte{8}), std::byte{7});
  EXPECT_EQ(stateful_.in_use(), 7);

  table.truncate(2);
  EXPECT_FALSE(table.can_resume());
  PrefixCache cache(stateful_, {.bytes = page_ * 100, .entries = 8});
  cache.insert(table);
  EXPECT_EQ(cache.entries(), 0);
  table.roll_back(std::move(checkpoint));
  EXPECT_EQ(*table.recurrent_state(), std::byte{7});
  EXPECT_EQ(stateful_.in_use(), 4);
}

TEST_F(Prefixes, BoundariesOutlastTheEndsOfTheirTurn) {
  const Boundaries boundaries = {100, 110};
  // Room for the pages and three states; and for nothing but the latest conversation.
  for (const PrefixCache::Limits limits : {PrefixCache::Limits{page_ * 11, 8}, {page_, 8, true}}) {
    PrefixCache cache(stateful_, limits);
    for (const size_t rows : {100, 110, 115, 120}) compute(cache, run_of(0, rows), false, boundaries);
    EXPECT_TRUE(limits.keeps_latest || cache.bytes() == limits.bytes);
    if (limits.keeps_latest) compute(cache, {7, 7});
    EXPECT_TRUE(holds(cache, run_of(0, 100)) && holds(cache, run_of(0, 110)) && holds(cache, run_of(0, 120)));
    EXPECT_FALSE(holds(cache, run_of(0, 115)));
  }
}

TEST_F(Prefixes, SharedBytesCountOnce) {
  PrefixCache cache(pool_, {.bytes = page_ * 100, .entries = 8});
  Tokens tokens = run_of(0, size_t{3} * kPageRows);
  compute(cache, tokens);
  tokens.back() = -5;
  compute(cache, tokens);
  EXPECT_EQ(cache.entries(), 2);
  EXPECT_EQ(cache.bytes(), page_ * 4);
}

TEST_F(Prefixes, AReplyTakesOverItsPromptsSnapshot) {
  PrefixCache cache(pool_, {.bytes = page_ * 100, .entries = 8});
  compute(cache, {1, 2, 3}, true);
  compute(cache, {1, 2, 3, 4, 5});
  EXPECT_EQ(cache.entries(), 1);
  EXPECT_EQ(cache.bytes(), page_ * 2);
  EXPECT_EQ(*cache.restore(Tokens{1, 2, 3}).logits, 3);
}

TEST_F(Prefixes, EvictsTheLeastRecentlyUsedForEitherLimit) {
  for (const PrefixCache::Limits limits : {PrefixCache::Limits{page_ * 2, 8}, PrefixCache::Limits{page_ * 8, 2}}) {
    PrefixCache cache(pool_, limits);
    compute(cache, {1, 1});
    compute(cache, {2, 2});
    compute(cache, {1, 1});
    compute(cache, {3, 3});
    EXPECT_TRUE(holds(cache, {1, 1}) && holds(cache, {3, 3}));
    EXPECT_FALSE(holds(cache, {2, 2}));
  }
}

TEST_F(Prefixes, AnOversizedSnapshotIsSkippedWithoutEmptyingTheCache) {
  PrefixCache cache(pool_, {.bytes = page_ * 2, .entries = 8});
  compute(cache, {1, 1});
  compute(cache, run_of(10, 2 * kPageRows + 1));
  EXPECT_EQ(cache.entries(), 1);
  EXPECT_TRUE(holds(cache, {1, 1}));
}

TEST_F(Prefixes, ReservingUsesFreeRoomFirstAndSparesHits) {
  PrefixCache cache(pool_, {.bytes = page_ * 100, .entries = 3});
  compute(cache, {1, 1});
  compute(cache, {2, 2});
  const PrefixCache::Hit hit = cache.restore(Tokens{1, 1, 1});
  EXPECT_FALSE(cache.reserve(1, page_));
  EXPECT_TRUE(cache.reserve(3, page_));
  EXPECT_TRUE(holds(cache, {1, 1}));
  EXPECT_EQ(cache.entries(), 1);
}

TEST_F(Prefixes, SideRequestsDoNotPushOutTheConversation) {
  PrefixCache cache(pool_, {.bytes = page_ * 2, .entries = 8, .keeps_latest = true});
  const Tokens conversation = run_of(100, 1000), next_conversation = run_of(5000, 400);
  compute(cache, conversation);
  for (Token side = 0; side < 20; ++side) compute(cache, {side, side});
  EXPECT_TRUE(holds(cache, conversation));
  EXPECT_EQ(cache.entries(), 2);
  compute(cache, next_conversation);
  EXPECT_TRUE(holds(cache, next_conversation));
  EXPECT_FALSE(holds(cache, conversation));
}

// The model is the list of everything computed: an ample cache must know its longest common prefix exactly, and a
// small one must never claim more, nor pass its limits.
TEST_F(Prefixes, AgreesWithASimpleModel) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const bool ample = seed % 2 == 0;
    const PrefixCache::Limits limits{page_ * (ample ? 10000 : 3 + seed), ample ? 1000 : 2 + seed / 3};
    PrefixCache cache(pool_, limits);
    std::vector<Tokens> computed = {{}};
    for (int round = 0; round < 60; ++round) {
      Tokens tokens = computed[random() % computed.size()];
      if (random() % 2 == 0) tokens.resize(random() % (tokens.size() + 1));
      for (auto count = 1 + random() % 90; count > 0; --count) tokens.push_back(static_cast<Token>(random() % 3));

      size_t longest = 0;
      for (const Tokens& old : computed)
        longest = std::max<size_t>(longest, std::ranges::mismatch(tokens, old).in1 - tokens.begin());
      {
        const PrefixCache::Hit hit = cache.restore(longer(tokens));
        ASSERT_TRUE(ample ? hit.context.rows() == longest : hit.context.rows() <= longest);
        ASSERT_EQ(hit.context.common_rows(tokens), hit.context.rows());
        ASSERT_EQ(pool_.in_use(), hit.context.pages().size());
      }
      compute(cache, tokens, random() % 2 == 0);
      computed.push_back(tokens);
      ASSERT_LE(cache.bytes(), limits.bytes);
      ASSERT_LE(cache.entries(), limits.entries);
      ASSERT_EQ(cache.bytes(), page_ * pool_.pages() + cache.logits_bytes());
    }
    while (cache.evict_one()) {
    }
    ASSERT_EQ(pool_.pages(), 0);
  }
}

}  // namespace
}  // namespace plimsoll
