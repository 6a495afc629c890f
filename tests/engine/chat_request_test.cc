// Grammars and per-token callbacks, in the sampler and through the engine.
#include "plimsoll/chat_request.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/sampler.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using ::testing::AnyOf;

std::optional<Token> pick_odd(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<std::byte> scratch(sampler_scratch_bytes(static_cast<uint32_t>(logits.size())));
  return sample_allowed(logits, sampling, {}, 0, scratch, [](Token token) { return token % 2 == 1; });
}

TEST(AllowedSampling, KeepsTheProportionsOfTheAllowedTokens) {
  constexpr int kDraws = 30000;
  const std::vector logits = {std::log(9.0F), std::log(1.0F), std::log(5.0F), std::log(2.0F), -9.0F, -1.0F};
  // With top_k 4 the settings keep tokens 1 and 3; with 2 they keep neither, and apply to the allowed ones alone.
  for (const uint32_t top_k : {4, 2}) {
    std::vector<int> counts(logits.size());
    for (uint64_t seed = 0; seed < kDraws; ++seed) ++counts[pick_odd(logits, {.top_k = top_k, .seed = seed}).value()];
    EXPECT_NEAR(counts[1], kDraws / 3.0, 5 * std::sqrt(kDraws * 2 / 9.0));
    EXPECT_EQ(counts[1] + counts[3], kDraws);
  }
  EXPECT_EQ(pick_odd(logits, {.temperature = 0}), 3);
  EXPECT_EQ(pick_odd({1, -INFINITY, 2}, {}), std::nullopt);
}

TEST(LogProbability, KeepsTwelveDigitsAndListsTheLikeliest) {
  std::mt19937 random(4);
  for (const size_t size : {3, 17, 50'001}) {
    std::vector<float> logits(size);
    for (float& logit : logits) logit = std::normal_distribution<float>(3, 6)(random);
    logits[1] = NAN;
    long double total = 0;
    for (const float logit : logits) total += std::isnan(logit) ? 0 : std::exp(static_cast<long double>(logit));
    std::array<TokenLogprob, 3> top;
    EXPECT_NEAR(log_probability(logits, 0, top), static_cast<double>(logits[0] - std::log(total)), 1e-12);
    for (int rank = 0; rank < 3; ++rank) {
      const auto above = std::ranges::count_if(logits, [&](float logit) { return logit > logits[top[rank].token]; });
      EXPECT_TRUE(above == rank || (size == 3 && rank == 2 && top[rank].token == 1));
      EXPECT_EQ(top[rank].logprob, log_probability(logits, top[rank].token));
    }
  }
}

class ChatOnAnEngine : public testing::Test {
 protected:
  Request request_for(const Conversation& conversation, uint64_t seed) {
    ChatRequest chat = must(prepare_chat(model_.vocabulary(), conversation, KiB(64)));
    parser_ = std::move(chat.parser);
    chat.request.max_tokens = 200;
    chat.request.sampling.seed = seed;
    return std::move(chat.request);
  }

  Model model_ = tiny_model("llama.gguf");
  Engine engine_ = must(Engine::load(model_, roomy_options()));
  std::optional<ReplyParser> parser_;
};

TEST_F(ChatOnAnEngine, MakesARandomModelCallATool) {
  const Conversation conversation{
      .messages = {{Role::kUser, "Go."}},
      .tools = {{"pick", "", R"({"properties": {"n": {"enum": [1, 2]}}, "required": ["n"]})"}},
      .tool_choice = ToolChoice::kRequired,
      .parallel_calls = false};
  for (uint64_t seed = 0; seed < 4; ++seed) {
    Request request = request_for(conversation, seed);
    std::string call;
    request.on_token = [&](const ReplyToken& token) {
      for (const ReplyEvent& event : parser_->add(token)) call += event.text;
      return true;
    };
    EXPECT_EQ(must(engine_.generate(request)).finish, Finish::kEndOfTurn);
    std::erase_if(call, [](char byte) { return byte <= ' '; });
    EXPECT_THAT(call, AnyOf(R"(pick{"n":1})", R"(pick{"n":2})"));
  }
}

TEST_F(ChatOnAnEngine, ReportsTheModelsOwnProbabilities) {
  Request request = request_for({.messages = {{Role::kUser, "Go."}}, .response_schema = R"({"const": "abcdef"})"}, 1);
  request.top_logprobs = 2;
  std::vector<std::pair<double, TokenLogprob>> seen;
  request.on_token = [&](const ReplyToken& token) {
    EXPECT_EQ(token.top.size(), 2);
    seen.emplace_back(token.logprob, token.top[0]);
    return seen.size() < 3;
  };
  const Reply reply = must(engine_.generate(request));
  EXPECT_EQ(reply.finish, Finish::kStopString);
  ASSERT_EQ(reply.tokens.size(), 3);
  std::vector<Token> tokens = request.prompt;
  for (size_t i = 0; i < seen.size(); tokens.push_back(reply.tokens[i++])) {
    const std::vector<float> all = all_logits(engine_, tokens);
    const auto logits = std::span(all).last(model_.vocabulary_size());
    EXPECT_EQ(seen[i].first, log_probability(logits, reply.tokens[i]));
    EXPECT_EQ(seen[i].second.token, std::ranges::max_element(logits) - logits.begin());
  }
}

// The pattern cannot be finished within the length, which shows only once the string is under way.
TEST_F(ChatOnAnEngine, EndsAsTooLongWhereNoTokenIsAllowed) {
  Request request = request_for({.messages = {{Role::kUser, "Go."}}, .response_schema = R"({"const": "abZ"})"}, 1);
  request.logit_bias = {{'Z', -INFINITY}, {'\\', -INFINITY}};
  const Reply reply = must(engine_.generate(request));
  EXPECT_EQ(reply.finish, Finish::kLength);
  EXPECT_THAT(reply.text, testing::EndsWith("\"ab"));
}

}  // namespace
}  // namespace plimsoll
