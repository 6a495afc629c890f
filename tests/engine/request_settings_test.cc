// What a request may ask for besides sampling: biases, stop tokens, a budget for reasoning and its prompt's scores.
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "engine/model_parts.h"
#include "engine/reasoning_limiter.h"
#include "engine/sampler.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"
#include "text/reply_text.h"

namespace plimsoll {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class RequestSettings : public testing::Test {
 protected:
  Token token_of(std::string_view text) { return must(model_.vocabulary().templated_prompt(text)).at(0); }
  // A request whose reply is this token over and over.
  Request repeating(std::string_view text, uint32_t max_tokens) {
    Request request = sampled_request(random_tokens(1, 5), max_tokens);
    request.logit_bias = {{token_of(text), 100}};
    return request;
  }

  Model model_ = tiny_model("llama.gguf");
  Engine engine_ = must(Engine::load(model_, roomy_options()));
};

TEST(LogitBias, ComesBeforeThePenalties) {
  const std::vector<float> logits = {1, 4};
  std::vector<std::byte> scratch(sampler_scratch_bytes(2));
  const std::vector<Token> history = {0};
  const auto pick = [&](float bias) {
    const LogitBias biases[] = {{0, bias}};
    return sample(logits, {.temperature = 0, .repeat_penalty = 2}, history, 1, scratch, biases);
  };
  EXPECT_EQ(pick(6), 1);  // (1 + 6) / 2 is below 4, and 1 / 2 + 6 is not
  EXPECT_EQ(pick(8), 0);
}

TEST(RepeatPenalty, ForgetsTokensOutsideItsWindow) {
  const std::vector<float> logits = {4, 3, 0};
  std::vector<std::byte> scratch(sampler_scratch_bytes(3));
  const std::vector<Token> history = {0, 2, 2};
  const auto pick = [&](uint32_t window) {
    return sample(logits, {.temperature = 0, .repeat_penalty = 2, .repeat_window = window}, history, 3, scratch);
  };
  EXPECT_THAT((std::array{pick(0), pick(2), pick(3)}), ElementsAre(1, 0, 1));
}

TEST_F(RequestSettings, ABiasForcesOrBansAToken) {
  const Reply forced = must(engine_.generate(repeating("x", 4)));
  EXPECT_EQ(forced.text, "xxxx");
  EXPECT_THAT(forced.logprobs, Each(testing::Lt(-0.1))) << "they are the model's own";

  Request request{.prompt = random_tokens(1, 5), .max_tokens = 8, .sampling = {.temperature = 0}, .ignore_eos = true};
  const Token likeliest = must(engine_.generate(request)).tokens[0];
  request.logit_bias = {{likeliest, -INFINITY}};
  EXPECT_THAT(must(engine_.generate(request)).tokens, Not(Contains(likeliest)));
}

TEST_F(RequestSettings, BadBiasesAndTokensAreRefused) {
  for (const Request& request :
       {Request{.prompt = {1}, .logit_bias = {{1, NAN}}}, Request{.prompt = {1}, .logit_bias = {{1, INFINITY}}},
        Request{.prompt = {1}, .logit_bias = {{-1, 1}}}, Request{.prompt = {1}, .stop_tokens = {1 << 20}},
        Request{.prompt = {1}, .reasoning_budget = ReasoningBudget{.close = {1 << 20}}}}) {
    const Result<Reply> reply = engine_.generate(request);
    ASSERT_FALSE(reply.ok());
    EXPECT_EQ(reply.error().kind, ErrorKind::kBadUsage);
  }
}

TEST_F(RequestSettings, AStopTokenEndsTheTurnAndAddsNoText) {
  Request request = repeating("x", 4);
  request.stop_tokens = {token_of("x")};
  const Reply reply = must(engine_.generate(request));
  EXPECT_EQ(reply.finish, Finish::kEndOfTurn);
  EXPECT_EQ(reply.text, "");
  EXPECT_EQ(reply.tokens.size(), 1);
}

TEST_F(RequestSettings, AStopStringMatchesAControlTokenOnlyOnRequest) {
  Request request = repeating("<|im_start|>", 4);
  request.stop = {"<|im_start|>"};
  EXPECT_EQ(must(engine_.generate(request)).finish, Finish::kLength);
  request.stops_on_control_tokens = true;
  const Reply reply = must(engine_.generate(request));
  EXPECT_EQ(reply.finish, Finish::kStopString);
  EXPECT_EQ(reply.tokens.size(), 1);
}

TEST(UnseenText, MayBePartOfAStopStringAndIsNeverReleased) {
  ReplyText text({"\n<s>user"});
  std::string seen = text.add("a\n");
  seen += text.add_unseen("<s>");
  seen += text.add("us\n");
  EXPECT_EQ(seen, "a\nus");
  seen += text.add_unseen("<s>");
  seen += text.add("user:");
  EXPECT_TRUE(text.stopped());
  EXPECT_EQ(seen + text.finish(), "a\nus");
}

TEST_F(RequestSettings, SpentReasoningIsClosedAndTheAnswerFollows) {
  Request request = repeating("x", 8);
  request.reasoning_budget = {.tokens = 3, .ends = {"]]"}, .close = {token_of("]"), token_of("]")}};
  EXPECT_EQ(must(engine_.generate(request)).text, "xxx]]xxx");
  request.reasoning_budget->tokens = 0;
  EXPECT_EQ(must(engine_.generate(request)).text, "]]xxxxxx");
}

TEST(ReasoningLimiter, CountsOnlyReasoningThatIsOpen) {
  const auto is_closed_after = [](std::initializer_list<const char*> pieces) {
    ReasoningLimiter limiter({.tokens = 2, .open = "<think>", .ends = {"</think>", "<call>"}, .close = {7}});
    for (const char* piece : pieces) limiter.add(0, piece);
    return limiter.forced().has_value();
  };
  EXPECT_TRUE(is_closed_after({"\n", "<th", "ink>", "a", "b"}));
  EXPECT_FALSE(is_closed_after({"\n", "<th", "ink>", "a"}));
  EXPECT_FALSE(is_closed_after({"<think>", "</th", "ink>", "a", "b"}));
  EXPECT_FALSE(is_closed_after({"<think>", "<call>", "a", "b"}));
  EXPECT_FALSE(is_closed_after({"The tag ", "<think>", "a", "b", "c"}));
}

TEST_F(RequestSettings, NoTokensOnlyReadThePromptAndKeepIt) {
  const Reply reply = must(engine_.generate(sampled_request(random_tokens(2, 40), 0)));
  EXPECT_EQ(reply.finish, Finish::kLength);
  EXPECT_THAT(reply.tokens, ElementsAre());
  EXPECT_EQ(must(engine_.generate(sampled_request(random_tokens(2, 40), 1))).cached_tokens, 40);
}

TEST(PromptScores, AreThoseOfEvaluateWhateverIsCachedOrChunked) {
  for (const char* name : {"llama.gguf", "qwen35.gguf"}) {
    const Model model = tiny_model(name);
    Options options = roomy_options();
    options.chunk = 16;
    Engine engine = must(Engine::load(model, options));
    const std::vector<Token> prompt = random_tokens(3, 41);
    const std::vector<float> logits = all_logits(engine, prompt);
    const size_t vocabulary = model.vocabulary_size();
    std::vector<double> expected, scores;
    for (size_t i = 1; i < prompt.size(); ++i) {
      expected.push_back(log_probability(std::span(logits).subspan((i - 1) * vocabulary, vocabulary), prompt[i]));
    }

    Request request = sampled_request(prompt, 3);
    const Reply plain = must(engine.generate(request));
    request.top_logprobs = 2;
    request.on_prompt_token = [&](const ReplyToken& token) {
      EXPECT_GE(token.top[0].logprob, token.logprob);
      scores.push_back(token.logprob);
    };
    EXPECT_TRUE(same_bits(must(engine.generate(request)), plain));
    EXPECT_EQ(scores, expected) << name;
  }
}

TEST(SuppressedTokens, NeverComeInAReply) {
  const ScratchFolder folder;
  std::filesystem::copy(PLIMSOLL_TEST_MODELS "/gemma4", folder.path());
  const auto greedy_reply = [&] {
    Engine engine = must(Engine::load(must(Model::open(folder.path())), roomy_options()));
    Request request = sampled_request(random_tokens(1, 5), 8);
    request.sampling.temperature = 0;
    return must(engine.generate(request)).tokens;
  };
  const Token likeliest = greedy_reply().at(0);
  folder.write("generation_config.json", R"({"suppress_tokens": [)" + std::to_string(likeliest) + "]}");
  EXPECT_THAT(greedy_reply(), Not(Contains(likeliest)));
}

TEST(DamagedWeights, FailEveryWayToLogitsAndLeaveNothingCached) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/damaged.gguf";
  std::filesystem::copy_file(PLIMSOLL_TEST_MODELS "/llama.gguf", path);
  const float damage = NAN;
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary)
      .seekp(static_cast<std::streamoff>(
          std::get<PlainResidual>(must(Model::open(path)).parts().spec.readout).norm.offset))
      .write(reinterpret_cast<const char*>(&damage), sizeof damage);
  Engine engine = must(Engine::load(must(Model::open(path)), roomy_options()));

  Request request = sampled_request(random_tokens(1, 70), 4);
  for (int scored = 0; scored < 2; ++scored) {
    const Result<Reply> reply = engine.generate(request);
    ASSERT_FALSE(reply.ok());
    EXPECT_EQ(reply.error().kind, ErrorKind::kBadModel);
    EXPECT_THAT(reply.error().message, HasSubstr("not finite"));
    EXPECT_EQ(engine.statistics().prefixes, Bytes());
    request.on_prompt_token = [](const ReplyToken&) { ADD_FAILURE(); };
  }
  Sequence sequence = engine.new_sequence();
  const Feed feed{sequence, request.prompt};
  EXPECT_FALSE(engine.evaluate({&feed, 1}).ok());
  EXPECT_EQ(sequence.tokens(), 0);
}

}  // namespace
}  // namespace plimsoll
