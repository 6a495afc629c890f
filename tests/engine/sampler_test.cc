#include "engine/sampler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <numeric>
#include <random>
#include <set>

namespace plimsoll {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Logits = std::vector<float>;
using Tokens = std::vector<Token>;

Token pick(const Logits& logits, const Sampling& sampling, const Tokens& history = {}, size_t prompt_tokens = 0) {
  std::vector<std::byte> scratch(sampler_scratch_bytes(static_cast<uint32_t>(logits.size())), std::byte{0x7f});
  return sample(logits, sampling, history, prompt_tokens, scratch);
}

std::set<Token> drawn(const Logits& logits, Sampling sampling) {
  std::set<Token> tokens;
  for (sampling.seed = 0; sampling.seed < 300; ++sampling.seed) tokens.insert(pick(logits, sampling));
  return tokens;
}

template <class T>
std::vector<T> read_row(std::istream& file, size_t count) {
  std::vector<T> row(count);
  for (T& value : row) file >> value;
  return row;
}

// tools/oracles/sampling_cases.py writes the file.
TEST(Sampler, DrawsWithTheProbabilitiesOfTransformers) {
  constexpr int kDraws = 40000;
  std::ifstream file(PLIMSOLL_TEST_DATA "/sampling.txt");
  int cases = 0;
  for (Sampling s; file >> s.temperature >> s.top_k >> s.top_p >> s.min_p >> s.repeat_penalty; ++cases) {
    const auto history = read_row<Token>(file, 8);
    const auto logits = read_row<float>(file, 16);
    const auto expected = read_row<double>(file, 16);
    std::vector<int> counts(logits.size());
    for (s.seed = 0; s.seed < kDraws; ++s.seed) ++counts[pick(logits, s, history, 4)];
    for (size_t id = 0; id < counts.size(); ++id) {
      const double mean = expected[id] * kDraws;
      EXPECT_NEAR(counts[id], mean, 5 * std::sqrt(mean)) << "case " << cases << ", token " << id;
    }
  }
  EXPECT_EQ(cases, 12);
}

// The logits with everything that the filters remove made impossible, by a full sort.
Logits filtered_slowly(const Logits& logits, const Sampling& sampling) {
  Tokens order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Token a, Token b) { return logits[a] > logits[b]; });
  if (sampling.top_k > 0 && sampling.top_k < order.size()) order.resize(sampling.top_k);
  const auto weight = [&](Token id) { return std::exp((logits[id] - logits[order[0]]) / sampling.temperature); };
  double total = 0, kept = 0;
  for (const Token id : order) total += weight(id);
  Logits filtered(logits.size(), -INFINITY);
  for (const Token id : order) {
    if (kept >= total * sampling.top_p || weight(id) < sampling.min_p) break;
    filtered[id] = logits[id];
    kept += weight(id);
  }
  return filtered;
}

TEST(Sampler, FiltersAsAFullSortWould) {
  std::mt19937 random(1);
  const auto fraction = [&] { return static_cast<float>(1 + random() % 997) / 998; };
  for (int round = 0; round < 300; ++round) {
    Logits logits(1 + random() % 600);
    const size_t levels = round % 2 == 0 ? 8 : 5000;  // few levels make many ties
    for (float& logit : logits) logit = static_cast<float>(random() % levels) * 12 / static_cast<float>(levels);
    Sampling sampling{.temperature = 0.2F + 3 * fraction()};
    if (random() % 2 == 0) sampling.top_k = random() % 400;
    if (random() % 4 != 0) sampling.top_p = fraction();
    if (random() % 3 == 0) sampling.min_p = fraction();
    const Logits filtered = filtered_slowly(logits, sampling);
    for (sampling.seed = 0; sampling.seed < 20; ++sampling.seed) {
      ASSERT_EQ(pick(logits, sampling), pick(filtered, {.temperature = sampling.temperature, .seed = sampling.seed}))
          << "round " << round;
    }
  }
}

TEST(Sampler, BreaksTiesTowardsTheLowerId) {
  const Logits logits{0, 5, 5, 5, 5};
  EXPECT_THAT(drawn(logits, {.temperature = 0}), ElementsAre(1));
  EXPECT_THAT(drawn(logits, {.top_k = 2}), ElementsAre(1, 2));
  EXPECT_THAT(drawn(logits, {.top_p = 0}), ElementsAre(1));
  EXPECT_THAT(drawn(logits, {.top_p = 0.6F}), ElementsAre(1, 2, 3));
  EXPECT_THAT(drawn(logits, {.min_p = 1}), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(drawn({3, 3, 3}, {.top_p = 0}), ElementsAre(0));
}

TEST(Sampler, DependsOnSeedStreamAndPositionAlone) {
  const Logits flat(4096, 0);
  std::set<Token> tokens;
  for (uint32_t i = 0; i < 64; ++i) {
    const Sampling sampling{.seed = i % 4, .stream = i / 4 % 4};
    const Token token = pick(flat, sampling, Tokens(i / 16, 7));
    EXPECT_EQ(token, pick(flat, sampling, Tokens(i / 16, 9), i / 16));
    tokens.insert(token);
  }
  EXPECT_GE(tokens.size(), 61U);  // chance makes about one pair collide; swapping two of the three must not
}

TEST(Sampler, CountsPresenceAndFrequencyInTheReplyOnly) {
  const Tokens history{1, 1, 0, 0, 0};
  const auto winner = [&](float lead, float presence, float frequency) {
    return pick({lead, 0}, {.temperature = 0, .presence_penalty = presence, .frequency_penalty = frequency}, history,
                2);
  };
  EXPECT_EQ(winner(1.1F, 1, 0), 0);
  EXPECT_EQ(winner(0.9F, 1, 0), 1);
  EXPECT_EQ(winner(2.6F, 1, 0.5F), 0);
  EXPECT_EQ(winner(2.4F, 1, 0.5F), 1);
  EXPECT_EQ(winner(-2.9F, 0, -1), 0);
}

TEST(Sampler, SurvivesLogitsThatAreNoNumbers) {
  for (const Sampling& sampling : {Sampling{}, Sampling{.temperature = 1e30F}, Sampling{.temperature = 1e-42F},
                                   Sampling{.top_k = 3, .top_p = 0.9F, .min_p = 0.1F}}) {
    EXPECT_THAT(drawn({NAN, 1, -INFINITY, 1, NAN}, sampling), ElementsAre(1, 3));
    EXPECT_THAT(drawn({-3e38F, INFINITY, NAN, INFINITY}, sampling), ElementsAre(1, 3));
    EXPECT_THAT(drawn({NAN, -INFINITY, NAN}, sampling), ElementsAre(0));
  }
  EXPECT_EQ(pick({NAN, -5, -INFINITY}, {.temperature = 0}), 1);
}

TEST(LogProbability, IsTheLogOfTheSoftmax) {
  EXPECT_NEAR(log_probability(Logits{1001, 1002, 1003}, 0), -2.40760596444438, 1e-12);
  EXPECT_NEAR(log_probability(Logits{NAN, 4, 4, -INFINITY}, 1), std::log(0.5), 1e-12);
  EXPECT_NEAR(log_probability(Logits{NAN, -INFINITY}, 0), std::log(0.5), 1e-12);
  EXPECT_EQ(log_probability(Logits{NAN, 4}, 0), -INFINITY);
  EXPECT_EQ(log_probability(Logits{INFINITY, 4}, 0), 0);
}

TEST(ValidateSampling, NamesTheSettingThatIsWrong) {
  const auto complaint = [](const Sampling& sampling) {
    const Status status = validate(sampling);
    return status.ok() ? "" : status.error().message;
  };
  EXPECT_EQ(complaint({.temperature = 0, .top_p = 0, .min_p = 1, .presence_penalty = -2, .frequency_penalty = 2}), "");
  for (const float bad : {-2.5F, NAN, INFINITY}) {
    EXPECT_THAT(complaint({.temperature = bad}), HasSubstr("temperature"));
    EXPECT_THAT(complaint({.top_p = bad}), HasSubstr("top-p"));
    EXPECT_THAT(complaint({.min_p = bad}), HasSubstr("min-p"));
    EXPECT_THAT(complaint({.repeat_penalty = bad}), HasSubstr("repeat"));
    EXPECT_THAT(complaint({.presence_penalty = bad}), HasSubstr("presence"));
    EXPECT_THAT(complaint({.frequency_penalty = bad}), HasSubstr("frequency"));
  }
  EXPECT_THAT(complaint({.repeat_penalty = 0}), HasSubstr("repeat"));
}

}  // namespace
}  // namespace plimsoll
