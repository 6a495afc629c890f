// Long prompts where weights stream: each weight is read once, and others still get their turn.
#include <gmock/gmock.h>

#include <map>

#include "engine/engine_parts.h"
#include "support/sequence_twin.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

class Spans : public testing::TestWithParam<const char*> {
 protected:
  // A span pauses after every chunk, and the others then take one step.
  Engine start() const {
    Engine engine = must(Engine::load(model_, options_));
    engine.parts().batcher.set_turn(0);
    return engine;
  }

  Reply resident(const Request& request) const {
    return must(must(Engine::load(model_, roomy_options())).generate(request));
  }

  RequestId submit(Engine& engine, const Request& request) {
    const size_t index = submitted_++;
    return must(
        engine.submit(request, [this, index](Result<Reply> reply) { replies_[index] = must(std::move(reply)); }));
  }

  static bool in_span(Engine& engine) { return engine.parts().runner->memory().holds_scratch(); }

  const Model model_ = tiny_model(GetParam());
  const Options options_{.memory = MiB(512),
                         .context = 1024,
                         .parallel = 3,
                         .chunk = 16,
                         .threads = 2,
                         .expert_cache = Bytes(must(make_plan(model_, roomy_options())).experts.count() / 2)};
  const Request long_ = sampled_request(random_tokens(1, 300), 4);
  std::map<size_t, Reply> replies_;
  size_t submitted_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Every, Spans,
                         testing::Values("quantized.gguf", "predictable.gguf", "qwen4exp.gguf", "deepseek4.gguf",
                                         "inkling2.gguf"));

TEST_P(Spans, ReadEachExpertOnceHoweverSmallTheChunk) {
  Engine engine = must(Engine::load(model_, options_));
  const Bytes loaded = engine.statistics().read;
  const Request request = sampled_request(long_.prompt, 1);
  EXPECT_TRUE(same_bits(must(engine.generate(request)), resident(request)));
  const uint64_t visits = std::string_view(GetParam()) == "inkling2.gguf" ? 2 : 1;
  EXPECT_LE(engine.statistics().read - loaded, engine.plan().experts * visits);
}

TEST_P(Spans, LetARequestThatComesLaterFinishFirst) {
  Engine engine = start();
  const Request other = sampled_request({1, 2, 3}, 5), same_start = sampled_request(long_.prompt, 2);
  submit(engine, long_);
  engine.step();
  submit(engine, other);
  submit(engine, same_start);
  while (!replies_.contains(1)) {
    ASSERT_TRUE(in_span(engine));
    engine.step();
  }
  while (engine.step()) continue;
  EXPECT_TRUE(same_bits(replies_.at(0), resident(long_)));
  EXPECT_TRUE(same_bits(replies_.at(1), resident(other)));
  EXPECT_TRUE(same_bits(replies_.at(2), resident(same_start)));
  EXPECT_EQ(replies_.at(2).cached_tokens, 300);
}

TEST_P(Spans, EndAtOnceWhenCancelledAndLeaveNothingHalfDone) {
  for (const bool from_within : {false, true}) {
    Engine engine = start();
    uint32_t told = 0;
    Request request = long_;
    request.keep_going = [&](uint32_t done) {
      EXPECT_GE(done, std::exchange(told, done));
      return !from_within || done < 150;
    };
    const RequestId id = submit(engine, request);
    while (told < 150) engine.step();
    if (!from_within) engine.cancel(id);
    EXPECT_EQ(replies_.at(submitted_ - 1).finish, Finish::kCancelled);
    EXPECT_FALSE(in_span(engine));
    EXPECT_EQ(engine.statistics().context, Bytes());
    EXPECT_TRUE(same_bits(must(engine.generate(long_)), resident(long_)));
  }
}

TEST_P(Spans, GoOnAroundTheCallersOwnSequences) {
  Engine engine = start();
  const std::vector<Token> tokens = random_tokens(2, 40);
  submit(engine, long_);
  engine.step();
  const std::vector<float> beside = all_logits(engine, tokens);
  EXPECT_TRUE(in_span(engine));
  while (engine.step()) continue;
  EXPECT_TRUE(beside == all_logits(engine, tokens));
  EXPECT_TRUE(same_bits(replies_.at(0), resident(long_)));
}

TEST(SpanOfDenseWeights, ReadsEachOnce) {
  const Model model = tiny_model("qwen3.gguf");
  const Options options =
      tight(model, {.context = 64, .chunk = 1, .threads = 1, .host_heap = kHeapForParsing}, KiB(384));
  Engine engine = must(Engine::load(model, options));
  const auto read_by = [&](size_t tokens) {
    const Bytes before = engine.statistics().read;
    Sequence sequence = engine.new_sequence();
    must(feed(engine, sequence, random_tokens(1, tokens)));
    return engine.statistics().read - before;
  };
  const Bytes one = read_by(1);
  EXPECT_GT(one, KiB(100));
  EXPECT_LT(read_by(60), one * 2);
}

}  // namespace
}  // namespace plimsoll
