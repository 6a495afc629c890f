// The room that a reply takes.
#include "server/generation.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/search.h"
#include "server/limits.h"

namespace plimsoll::server {
namespace {

constexpr uint32_t kTotal = 1 << 20;

uint32_t taken(Budget& budget) {
  return kTotal - largest_that(kTotal, [&](uint32_t amount) { return budget.try_take(amount) != nullptr; });
}

Request start(Generation& generation, Budget& budget) {
  return generation.start(budget, [] { return true; });
}

TEST(Generation, TakesRoomOnlyForWhatItHasWritten) {
  Budget budget(kTotal);
  {
    Generation generation(1, {.prompt = {1}, .max_tokens = 100000}, {}, 3, false);
    const Request request = start(generation, budget);
    EXPECT_EQ(taken(budget), 0U);
    Generation::Scores early;
    for (Token token = 0; token < 2000; ++token) {
      ASSERT_TRUE(request.on_token({.token = token}));
      request.on_text("word");
      if (token == 9) early = generation.scores();
    }
    const uint32_t written = 2000 * (3 * sizeof(TokenLogprob) + 4);
    EXPECT_THAT(taken(budget), testing::AllOf(testing::Gt(written), testing::Lt(3 * written)));
    EXPECT_EQ(early.so_far.size(), 30U);
    EXPECT_EQ(early.so_far[27].token, 9);
    const Generation::Scores all = generation.scores();
    for (Token token = 0; token < 2000; ++token) ASSERT_EQ(all.so_far[3 * token].token, token);
  }
  EXPECT_EQ(taken(budget), 0U);
}

TEST(Generation, ReclaimsRoomAndFailsAloneWithoutIt) {
  Budget::Lease stalled;
  Budget budget(kTotal, [&] { return std::exchange(stalled, {}) != nullptr; });
  stalled = budget.try_take(kTotal);
  Generation generation(1, {.prompt = {1}, .max_tokens = 100000}, {}, 21, false);
  const Request request = start(generation, budget);
  while (request.on_token({})) continue;
  EXPECT_GT(generation.reply_tokens, 1000U);
  EXPECT_EQ(generation.settle(Reply{.finish = Finish::kStopString}).error->kind, ErrorKind::kBusy);
}

TEST(Generation, HasRoomAloneWhereverItsReaderStalls) {
  const Limits limits(4096, 1);
  for (const uint32_t stalls_at : {100, 1000, 2000}) {
    Budget budget((limits.replies + limits.reply_reserve).count());
    Generation generation(1, {.prompt = {1}, .max_tokens = 4095}, {}, kMostTopLogprobs + 1, false);
    const Request request = start(generation, budget);
    Generation::Scores held;
    for (uint32_t token = 0; token < 4095; ++token) {
      ASSERT_TRUE(request.on_token({})) << stalls_at;
      request.on_text("twelve bytes");
      if (token == stalls_at) held = generation.scores();
    }
  }
}

TEST(Generation, PutsThePromptsScoresFirst) {
  Budget budget(kTotal);
  Generation generation(1, {.prompt = {7, 8}, .max_tokens = 0}, {}, 2, true);
  const Request request = start(generation, budget);
  const TokenLogprob likeliest{5, -1};
  request.on_prompt_token({.token = 8, .logprob = -2, .top = {&likeliest, 1}});
  const Generation::Scores scores = generation.scores();
  using testing::FieldsAre;
  EXPECT_THAT(scores.so_far, testing::ElementsAre(FieldsAre(7, testing::IsNan()), FieldsAre(-1, 0), FieldsAre(8, -2),
                                                  FieldsAre(5, -1)));
}

TEST(Limits, HoldTheLongestReplyOfEveryRequestThatRuns) {
  for (const uint32_t context : {256, 4096, 131072}) {
    const Limits limits(context, 4);
    EXPECT_EQ(limits.longest_reply(1, 0), context - 1);
    const uint32_t tokens = limits.longest_reply(1, kMostTopLogprobs + 1);
    EXPECT_GE(tokens, std::min(context - 1, 8192U));
    EXPECT_LE(Limits::reply_heap(tokens, kMostTopLogprobs + 1) * 4, limits.replies);
  }
}

}  // namespace
}  // namespace plimsoll::server
