// Admission, batching, pausing and cancelling.
#include <gmock/gmock.h>

#include <map>

#include "support/test_engine.h"

namespace plimsoll {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Options parallel_options(uint32_t parallel, uint32_t context) {
  Options options = roomy_options();
  options.parallel = parallel;
  options.context = context;
  return options;
}

class Batching : public testing::Test {
 protected:
  RequestId submit(Engine& engine, int name, Request request) {
    return must(engine.submit(std::move(request), [this, name](Result<Reply> reply) {
      replies_.emplace(name, must(std::move(reply)));
      order_.push_back(name);
    }));
  }

  static void step(Engine& engine) {
    engine.step();
    const Statistics now = engine.statistics();
    ASSERT_LE(now.context + now.prefixes + now.scratch + now.experts, engine.plan().pool);
  }

  static void drain(Engine& engine) {
    while (engine.statistics().running + engine.statistics().waiting > 0) step(engine);
    EXPECT_EQ(engine.statistics().context, Bytes());
  }

  Reply alone(Request request) {
    Options options = parallel_options(1, 4096);
    options.prefix_entries = 0;
    return must(must(Engine::load(model_, options)).generate(std::move(request)));
  }

  Model model_ = tiny_model("qwen3moe.gguf");
  std::map<int, Reply> replies_;
  std::vector<int> order_;
};

TEST_F(Batching, OverflowIsRefusedWithBothCounts) {
  Engine engine = must(Engine::load(model_, parallel_options(1, 512)));
  const Error error = engine.generate(sampled_request(random_tokens(1, 500), 13)).error();
  EXPECT_EQ(error.kind, ErrorKind::kDoesNotFit);
  EXPECT_THAT(error.message, AllOf(HasSubstr("500"), HasSubstr("13"), HasSubstr("512")));
  EXPECT_EQ(engine.statistics().computed_tokens, 0);
  EXPECT_EQ(must(engine.generate(sampled_request(random_tokens(1, 500), 12))).tokens.size(), 12);
}

TEST_F(Batching, BadRequestsAreRefused) {
  Engine engine = must(Engine::load(model_, roomy_options()));
  for (const Request& request :
       {Request{}, Request{.prompt = {-1}}, Request{.prompt = {100000}}, Request{.prompt = {1}, .stop = {""}},
        Request{.prompt = {1}, .boundaries = {0}}, Request{.prompt = {1}, .boundaries = {2}},
        Request{.prompt = {1, 2}, .boundaries = {1, 1}}, Request{.prompt = {1, 2, 3, 4}, .boundaries = {1, 2, 3, 4}},
        Request{.prompt = {1}, .sampling = {.temperature = -1}}}) {
    EXPECT_EQ(engine.generate(request).error().kind, ErrorKind::kBadUsage);
  }
}

TEST_F(Batching, TheQueueIsBounded) {
  Engine engine = must(Engine::load(model_, roomy_options()));
  for (int i = 0; i < 9; ++i) submit(engine, i, sampled_request({i}, 2));
  EXPECT_EQ(engine.generate(sampled_request({1}, 2)).error().kind, ErrorKind::kBusy);
  drain(engine);
  EXPECT_THAT(order_, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
}

TEST_F(Batching, AShortRequestOvertakesALongPrefill) {
  Options options = parallel_options(2, 2048);
  options.chunk = 64;
  Engine engine = must(Engine::load(model_, options));
  submit(engine, 0, sampled_request(random_tokens(1, 2000), 1));
  step(engine);
  submit(engine, 1, sampled_request(random_tokens(2, 10), 20));
  while (order_.empty()) step(engine);
  EXPECT_THAT(order_, ElementsAre(1));
  EXPECT_LT(engine.statistics().computed_tokens, 500);
  drain(engine);
}

TEST_F(Batching, DecodeRowsShareAStep) {
  Engine engine = must(Engine::load(model_, parallel_options(4, 256)));
  for (int i = 0; i < 4; ++i) submit(engine, i, sampled_request(random_tokens(i, 5), 10));
  for (int i = 0; i < 10; ++i) step(engine);
  EXPECT_EQ(order_.size(), 4);
}

TEST_F(Batching, ASharedPromptIsComputedOnce) {
  Engine engine = must(Engine::load(model_, parallel_options(4, 1024)));
  for (int i = 0; i < 4; ++i) submit(engine, i, sampled_request(random_tokens(1, 700), 10, i));
  drain(engine);
  EXPECT_EQ(engine.statistics().computed_tokens, 700 + 4 * 9);
  for (int i = 0; i < 4; ++i)
    EXPECT_TRUE(same_bits(replies_.at(i), alone(sampled_request(random_tokens(1, 700), 10, i))));
}

TEST_F(Batching, AShortSharedPromptIsComputedOnceToo) {
  Engine engine = must(Engine::load(model_, parallel_options(4, 256)));
  for (int i = 0; i < 4; ++i) submit(engine, i, sampled_request(random_tokens(1, 30), 10, i));
  drain(engine);
  EXPECT_EQ(engine.statistics().computed_tokens, 30 + 4 * 9);
  for (int i = 0; i < 4; ++i)
    EXPECT_TRUE(same_bits(replies_.at(i), alone(sampled_request(random_tokens(1, 30), 10, i))));
}

TEST_F(Batching, PromptsThatShareOnlyAHeaderShareAStep) {
  Engine engine = must(Engine::load(model_, parallel_options(2, 256)));
  for (int i = 0; i < 2; ++i) {
    std::vector<Token> prompt = random_tokens(i, 60);
    std::fill_n(prompt.begin(), 12, Token{1});
    submit(engine, i, sampled_request(prompt, 1));
  }
  step(engine);
  EXPECT_EQ(order_.size(), 2);
}

TEST_F(Batching, TheYoungestPausesAndEndsTheSame) {
  const Options options = parallel_options(2, 2400);
  Engine engine = must(Engine::load(model_, tight(model_, options)));
  for (int i = 0; i < 2; ++i) submit(engine, i, sampled_request(random_tokens(i, 20), 1400));
  drain(engine);
  EXPECT_GT(engine.statistics().pauses, 0);
  EXPECT_THAT(order_, ElementsAre(0, 1));
  EXPECT_TRUE(same_bits(replies_.at(1), alone(sampled_request(random_tokens(1, 20), 1400))));
}

TEST_F(Batching, CancellingFreesAtOnceAndKeepsThePrefix) {
  Options options = roomy_options();
  options.chunk = 100;
  Engine engine = must(Engine::load(model_, options));
  const Request request = sampled_request(random_tokens(1, 700), 5);
  const RequestId id = submit(engine, 0, request);
  for (int i = 0; i < 3; ++i) step(engine);
  engine.cancel(id);
  EXPECT_EQ(replies_.at(0).finish, Finish::kCancelled);
  EXPECT_EQ(engine.statistics().context, Bytes());

  Request interrupted = request;
  interrupted.keep_going = [](uint32_t done) { return done <= 500; };  // within a step
  EXPECT_EQ(must(engine.generate(interrupted)).finish, Finish::kCancelled);
  const Reply resumed = must(engine.generate(request));
  EXPECT_EQ(resumed.cached_tokens, 500);
  EXPECT_TRUE(same_bits(resumed, alone(request)));
}

TEST_F(Batching, UnusedContextCachesExperts) {
  const Model model = tiny_model("quantized.gguf");
  Engine engine = must(Engine::load(model, tight_beside_dense(model, parallel_options(1, 2048))));
  must(engine.generate(sampled_request(random_tokens(1, 10), 3)));
  const Bytes when_short = engine.statistics().experts;
  must(engine.generate(sampled_request(random_tokens(2, 2040), 8)));
  const Statistics when_full = engine.statistics();
  EXPECT_GT(when_full.prefixes, Bytes(engine.plan().pool.count() / 4)) << "the latest conversation is kept";
  EXPECT_GE(when_short - when_full.experts, Bytes(when_full.prefixes.count() / 4 * 3));
}

TEST_F(Batching, UnrelatedChatsStayWithinASmallPrefixCache) {
  Options options = roomy_options();
  options.prefix_cache = KiB(700);
  Engine engine = must(Engine::load(model_, options));
  for (uint32_t chat = 0; chat < 200; ++chat) {
    must(engine.generate(sampled_request(random_tokens(chat, 70), 2)));
    ASSERT_LE(engine.statistics().prefixes, KiB(700));
  }
  EXPECT_EQ(must(engine.generate(sampled_request(random_tokens(199, 70), 2))).cached_tokens, 70);
  EXPECT_LT(must(engine.generate(sampled_request(random_tokens(0, 70), 2))).cached_tokens, 3);
}

TEST_F(Batching, AnyMixFinishesWithItsOwnResult) {
  for (const uint32_t seed : {1, 2, 3}) {
    std::mt19937 random(seed);
    replies_.clear();
    Engine engine = must(Engine::load(model_, tight(model_, parallel_options(3, 512), KiB(400) * (seed - 1))));
    std::vector<Request> requests;
    for (int i = 0; i < 20; ++i) {
      std::vector<Token> prompt = random_tokens(static_cast<uint32_t>(random() % 3), 1 + random() % 450);
      if (random() % 2 == 0) prompt[random() % prompt.size()] = 256;
      requests.push_back(sampled_request(prompt, 1 + static_cast<uint32_t>(random() % 62), random()));
      const RequestId id = submit(engine, i, requests.back());
      for (auto steps = random() % 30; steps > 0; --steps) step(engine);
      if (i % 5 == 4) engine.cancel(id);
    }
    drain(engine);
    for (const auto& [i, reply] : replies_) {
      EXPECT_TRUE((i % 5 == 4 && reply.finish == Finish::kCancelled) || same_bits(reply, alone(requests.at(i)))) << i;
    }
    EXPECT_EQ(replies_.size(), requests.size());
  }
}

TEST_F(Batching, ABatchThatCannotGetItsPagesChangesNothing) {
  Engine engine = must(Engine::load(model_, tight(model_, parallel_options(1, 256))));
  Sequence first = engine.new_sequence(), second = engine.new_sequence();
  const std::vector<Token> tokens = random_tokens(1, 150);
  const std::vector<Feed> feeds = {{first, tokens}, {second, tokens}};
  EXPECT_EQ(engine.evaluate(feeds).error().kind, ErrorKind::kDoesNotFit);
  EXPECT_EQ(first.tokens() + second.tokens(), 0);
  EXPECT_EQ(engine.statistics().context, Bytes());

  must(engine.evaluate(std::span(feeds).first(1)));
  EXPECT_EQ(engine.generate(sampled_request(tokens, 1)).error().kind, ErrorKind::kDoesNotFit);
  first.clear();
  EXPECT_TRUE(engine.generate(sampled_request(tokens, 1)).ok());
}

}  // namespace
}  // namespace plimsoll
