#include "engine/draft_governor.h"

#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "engine/prompt_lookup.h"

namespace plimsoll {
namespace {

using StepCost = std::function<double(uint32_t rows)>;

// A made-up machine, whose timing is noisy and whose speed halves on the way.
double gain_of(const StepCost& cost, double chance, bool by_layer, uint32_t replies = 1) {
  constexpr double kRound = 0.05;
  std::mt19937 random(1);
  std::uniform_real_distribution<double> noise(0.85, 1.15), draw;
  DraftGovernor governor;
  double tokens = 0, seconds = 0;
  for (int step = 0; step < 2000; ++step) {
    const double slowness = step < 1000 ? 0.1 : 0.2;
    const DraftOffer offer{std::vector(by_layer ? 3 : 63, by_layer ? governor.layer_chance() : chance), by_layer};
    std::vector offers(replies, offer);
    governor.choose(offers, 63);
    uint32_t rows = 0;
    for (const DraftOffer& chosen : offers) {
      uint32_t accepted = 0;
      while (accepted < chosen.taken && draw(random) < chance) ++accepted;
      if (by_layer && chosen.taken > 0) governor.record_layer(chosen.taken, accepted);
      rows += 1 + chosen.taken;
      tokens += 1 + accepted;
    }
    const uint32_t rounds = by_layer ? offers[0].taken : 0;
    if (rounds > 0) governor.record_round(kRound * slowness);
    governor.record_step(replies, rows - replies, cost(rows) * slowness * noise(random));
    seconds += cost(rows) + rounds * kRound;
  }
  return tokens / seconds / (replies / cost(replies));
}

double dense(uint32_t rows) { return 1 + 0.06 * (rows - 1); }
double streamed(uint32_t rows) { return 1 + 0.9 * (rows - 1); }

TEST(DraftGovernor, ComesNearTheBestLength) {
  for (const double chance : {0.5, 0.8, 0.97}) {
    double best = 1, tokens = 1;
    for (uint32_t drafts = 1; drafts < 64; ++drafts) {
      tokens = 1 + chance * tokens;
      best = std::max(best, tokens / dense(1 + drafts));
    }
    EXPECT_GT(gain_of(dense, chance, false), 0.9 * best) << chance;
  }
  EXPECT_GT(gain_of(dense, 0.8, true), 2);
  EXPECT_GT(gain_of(dense, 0.8, true, 4), 1.5);
}

TEST(DraftGovernor, LosesLittleWhereDraftsDoNotPay) {
  EXPECT_GT(gain_of(streamed, 0.3, false), 0.97);
  EXPECT_GT(gain_of(streamed, 0.6, true), 0.97);
  EXPECT_GT(gain_of(dense, 0, true), 0.97);
}

TEST(DraftGovernor, GivesRowsToTheLikelierReply) {
  std::vector<DraftOffer> offers{{std::vector(20, 0.05)}, {}, {std::vector(20, 0.99)}};
  DraftGovernor governor;
  for (int step = 0; step < 2; ++step) governor.record_step(3, 0, 1);
  governor.choose(offers, 9);
  EXPECT_EQ(std::tuple(offers[0].taken, offers[1].taken, offers[2].taken), std::tuple(0, 0, 9));
}

std::vector<Token> guesses(const std::vector<Token>& text, uint32_t count) {
  PromptLookup lookup;
  lookup.follow(text);
  std::vector<Token> found;
  for (uint32_t i = 0; i < count && lookup.has_match(); ++i) found.push_back(lookup.guess(text, i));
  return found;
}

TEST(PromptLookup, TakesTheLongestMatchAndThenTheLatest) {
  using testing::ElementsAre;
  EXPECT_THAT(guesses({1, 2, 3, 4, 9, 2, 5, 6, 1, 2}, 2), ElementsAre(3, 4));
  EXPECT_THAT(guesses({2, 3, 4, 2, 5, 6, 2}, 2), ElementsAre(5, 6));
  EXPECT_THAT(guesses({7, 8, 7}, 4), ElementsAre(8, 7, 8, 7));
  EXPECT_THAT(guesses({1, 2, 3}, 2), ElementsAre());
}

TEST(PromptLookup, LearnsFromTokensThatItDidNotDraft) {
  std::mt19937 random(1);
  std::vector<Token> text;
  PromptLookup lookup;
  for (int i = 0; i < 2000; ++i) {
    text.push_back(static_cast<Token>(random() % 4));
    lookup.follow(text);
  }
  EXPECT_LT(lookup.chance(0), 0.45);
  for (size_t i = 0; i < 100; ++i) {
    text.push_back(text[i]);
    lookup.follow(text);
  }
  EXPECT_EQ(lookup.guess(text, 5), text[105]);
  EXPECT_GT(lookup.chance(0), 0.97);
}

}  // namespace
}  // namespace plimsoll
