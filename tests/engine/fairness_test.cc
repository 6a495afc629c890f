// No request is overtaken without bound, and none holds room for a reply that it has not written.
#include <gtest/gtest.h>

#include "support/sequence_twin.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

class Fairness : public testing::Test {
 protected:
  // The number of the others that end before `request`, while their places are filled again and again.
  int overtakers(const Options& options, const Request& request, uint32_t prompt_tokens, uint32_t reply_tokens) const {
    Engine engine = must(Engine::load(model_, options));
    bool done = false;
    int others = 0;
    must(engine.submit(request, [&](const Result<Reply>& reply) { done = reply.ok(); }));
    for (uint32_t seed = 10; !done && others < 100; engine.step()) {
      while (engine.statistics().running + engine.statistics().waiting < options.parallel) {
        must(engine.submit(sampled_request(random_tokens(seed++, prompt_tokens), reply_tokens),
                           [&](const Result<Reply>&) { ++others; }));
      }
    }
    return others;
  }

  const Model model_ = tiny_model("qwen3moe.gguf");
};

TEST_F(Fairness, ALongPromptSharesTheRowsEvenlyWithAStreamOfShortOnes) {
  const Options options{.memory = MiB(512), .context = 512, .parallel = 4, .chunk = 32, .threads = 1};
  const int others = overtakers(options, sampled_request(random_tokens(1, 400), 1), 40, 1);
  EXPECT_GE(others, 8);
  EXPECT_LE(others, 12);
}

TEST_F(Fairness, APromptIsNotCrowdedOutByRepliesThatFillEveryStep) {
  const Options options{.memory = MiB(512), .context = 64, .parallel = 4, .chunk = 2, .threads = 1};
  EXPECT_LE(overtakers(options, sampled_request(random_tokens(1, 20), 1), 1, 2), 12);
}

TEST_F(Fairness, RequestsThatMayWriteMuchAllStartAtOnce) {
  Engine engine = must(Engine::load(model_, tight(model_, {.context = 1024, .parallel = 4, .threads = 1})));
  for (uint32_t i = 0; i < 4; ++i) {
    Request request = sampled_request(random_tokens(i, 10), 1000);
    if (i % 2 == 0) request.max_tokens.reset();
    must(engine.submit(request, [](const Result<Reply>&) {}));
  }
  engine.step();
  EXPECT_EQ(engine.statistics().running, 4);
}

TEST_F(Fairness, AReplyOfNoStatedLengthLeavesItsRoomToTheCallersSequences) {
  Engine engine = must(Engine::load(model_, tight(model_, {.context = 256, .threads = 1})));
  Sequence before = engine.new_sequence(), meanwhile = engine.new_sequence();
  must(feed(engine, before, random_tokens(1, 64)));
  Request request = sampled_request(random_tokens(2, 50), 1);
  request.max_tokens.reset();
  std::optional<Reply> reply;
  must(engine.submit(request, [&](Result<Reply> outcome) { reply = must(std::move(outcome)); }));
  engine.step();
  must(feed(engine, meanwhile, random_tokens(3, 128)));
  while (engine.step()) continue;
  EXPECT_EQ(reply->finish, Finish::kLength);
  EXPECT_EQ(reply->tokens.size(), 64 - 50 + 1);
}

}  // namespace
}  // namespace plimsoll
