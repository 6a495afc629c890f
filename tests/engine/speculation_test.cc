#include <gmock/gmock.h>

#include <algorithm>

#include "support/test_engine.h"

namespace plimsoll {
namespace {

using testing::HasSubstr;

Options drafting(std::optional<uint32_t> drafts) {
  Options options = roomy_options();
  options.draft = drafts;
  return options;
}

class Speculation : public testing::Test {
 protected:
  Reply plain(Request request) { return must(must(Engine::load(model_, drafting(0))).generate(std::move(request))); }

  Model model_ = tiny_model("predictable.gguf");
};

TEST_F(Speculation, ChangesNoBitWhileAcceptingAndRejecting) {
  for (const float temperature : {0.0F, 0.7F}) {
    Request request = sampled_request(random_tokens(1, 50), 150);
    request.sampling.temperature = temperature;
    request.sampling.presence_penalty = temperature / 4;
    const Reply expected = plain(request);
    for (const Options& options : {drafting(1), drafting(3), tight(model_, drafting(3)), drafting(std::nullopt)}) {
      Engine engine = must(Engine::load(model_, options));
      EXPECT_TRUE(same_bits(must(engine.generate(request)), expected));
      const Statistics statistics = engine.statistics();
      EXPECT_GT(statistics.drafted, 0);
      EXPECT_TRUE(!options.draft || (statistics.accepted > 20 && statistics.accepted < statistics.drafted))
          << statistics.accepted << " of " << statistics.drafted;
      EXPECT_TRUE(same_bits(must(engine.generate(request)), expected)) << "from the prefix cache";
    }
  }
}

TEST_F(Speculation, EndsWhereThePlainReplyEnds) {
  Request request = sampled_request(random_tokens(2, 1000), 24);  // to the end of the context
  request.sampling.temperature = 0;
  Engine engine = must(Engine::load(model_, drafting(3)));
  const Reply whole = plain(request);
  EXPECT_TRUE(same_bits(must(engine.generate(request)), whole));
  for (size_t length = 1; length < 10; ++length) {
    request.on_token = [left = length](const ReplyToken&) mutable { return --left > 0; };
    EXPECT_THAT(must(engine.generate(request)).tokens,
                testing::ElementsAreArray(std::span(whole.tokens).first(length)));
  }
}

TEST_F(Speculation, ThePlanHasALineForEachPart) {
  Options options = drafting(3);
  options.pinned_experts = 3;
  const Plan plan = must(make_plan(tiny_model("glmdsa"), options));
  for (const char* name :
       {"resident weights", "draft weights", "verify scratch", "prefill scratch", "latent KV", "indexer keys",
        "draft KV", "expert cache (working set)", "expert cache (pinned)", "expert cache (spare)"}) {
    EXPECT_TRUE(std::ranges::any_of(plan.items, [&](const PlanItem& item) { return item.name.starts_with(name); }))
        << name;
  }
}

TEST_F(Speculation, IsLeftOutUnaskedWhereMemoryIsShort) {
  EXPECT_EQ(must(make_plan(model_, drafting(std::nullopt))).drafts, 3);
  const Plan least = must(make_plan(model_, tight(model_, drafting(std::nullopt))));
  EXPECT_TRUE(least.fits());
  EXPECT_EQ(least.drafts, 0);
}

TEST_F(Speculation, NeedsTheModelsOwnLayer) {
  EXPECT_THAT(make_plan(tiny_model("qwen3"), drafting(1)).error().message, HasSubstr("MTP"));
}

}  // namespace
}  // namespace plimsoll
