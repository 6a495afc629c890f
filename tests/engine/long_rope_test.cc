// Which of LongRoPE's two rotations an engine uses, and that their work never mixes.
#include <gmock/gmock.h>

#include <sstream>

#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

constexpr uint32_t kShortContext = 256;

Options with_context(std::optional<uint32_t> context) {
  Options options = roomy_options();
  options.context = context;
  return options;
}

TEST(LongRope, TheLimitNeverChoosesTheRotation) {
  const Model model = tiny_model("phi4mini");
  const Request request = sampled_request(random_tokens(1, 50), 5);
  const Options roomy = with_context({});
  const Plan plan = must(make_plan(model, roomy));
  EXPECT_EQ(plan.options.context, kShortContext);
  EXPECT_EQ(plan.max_context, 4096);
  EXPECT_TRUE(same_bits(must(must(Engine::load(model, roomy)).generate(request)),
                        must(must(Engine::load(model, tight(model, roomy))).generate(request))));
}

TEST(LongRope, ALongerPromptIsToldHowToGetItsContext) {
  Engine engine = must(Engine::load(tiny_model("phi4mini"), with_context({})));
  const Result<Reply> reply = engine.generate(sampled_request(random_tokens(1, 300), 5));
  ASSERT_FALSE(reply.ok());
  EXPECT_THAT(reply.error().message, testing::HasSubstr("context 305"));
}

TEST(LongRope, ASavedSequenceLoadsOnlyUnderItsOwnRotation) {
  const Model model = tiny_model("phi4mini.gguf");
  Engine saver = must(Engine::load(model, with_context(kShortContext + 1)));
  Sequence sequence = saver.new_sequence();
  const std::vector<Token> tokens = random_tokens(1, 70);
  const Feed feed{sequence, tokens, 0};
  must(saver.evaluate({&feed, 1}, [](size_t, uint32_t, std::span<const float>) {}));
  std::ostringstream saved;
  must(sequence.save(saved));
  const auto load_with = [&](uint32_t context) {
    Engine engine = must(Engine::load(model, with_context(context)));
    std::istringstream in(saved.str());
    const Status status = engine.new_sequence().load(in);
    return status.ok() ? "loaded" : status.error().message;
  };
  EXPECT_EQ(load_with(1024), "loaded");
  EXPECT_THAT(load_with(kShortContext), testing::HasSubstr("other side of 256 tokens"));
}

TEST(LongRope, TheDiskCacheKeepsTheRotationsApart) {
  const Model model = tiny_model("phi4mini");
  const ScratchFolder folder;
  const auto cached_with = [&](uint32_t context) {
    Options options = with_context(context);
    options.cache_dir = folder.path();
    Engine engine = must(Engine::load(model, options));
    const Reply reply = must(engine.generate(sampled_request(random_tokens(1, 200), 2)));
    engine.flush();
    return reply.cached_tokens;
  };
  EXPECT_EQ(cached_with(kShortContext), 0);
  EXPECT_EQ(cached_with(512), 0);
  EXPECT_GT(cached_with(1024), 0);
  EXPECT_GT(cached_with(kShortContext - 1), 0);
}

}  // namespace
}  // namespace plimsoll
