#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "support/scratch_folder.h"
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

TEST_F(Speculation, SaysWhenThereIsNoLayer) {
  const Plan plan = must(make_plan(tiny_model("qwen3"), drafting(1)));
  EXPECT_EQ(plan.drafts, 0);
  EXPECT_THAT(plan.warnings, testing::Contains(HasSubstr("no MTP layer")));
  EXPECT_EQ(must(Engine::load_planned(tiny_model("qwen3"), plan)).plan().options.draft, 1);
}

// With two tokens to choose from, any guess is often right and often wrong.
Request narrow_request(uint32_t seed, size_t prompt_tokens, uint32_t max_tokens) {
  Request request = sampled_request(random_tokens(seed, prompt_tokens), max_tokens, seed);
  request.logit_bias = {{.token = 5, .bias = 60}, {.token = 6, .bias = 60}};
  request.sampling.temperature = 3;
  return request;
}

std::vector<Reply> replies_to(Engine& engine, const std::vector<Request>& requests) {
  std::vector<Reply> replies(requests.size());
  for (size_t i = 0; i < requests.size(); ++i)
    must(engine.submit(requests[i], [&replies, i](Result<Reply> reply) { replies[i] = must(std::move(reply)); }));
  while (engine.step()) {
  }
  return replies;
}

class EachKind : public testing::TestWithParam<std::string> {};

TEST_P(EachKind, TakesBackWrongDraftsBesideBatchMates) {
  const Model model = tiny_model(GetParam());
  const std::vector requests{narrow_request(1, 100, 110), narrow_request(2, 7, 70), sampled_request({1, 2}, 20)};
  Options options = drafting(0);
  options.parallel = 3;
  Engine plain = must(Engine::load(model, options));
  const std::vector<Reply> expected = replies_to(plain, requests);
  Request onward = narrow_request(1, 100, 4);
  onward.prompt.insert(onward.prompt.end(), expected[0].tokens.begin(), expected[0].tokens.end());

  options.draft = 5;
  options.threads = 2;
  for (const Options& each : {options, tight(model, options)}) {
    Engine engine = must(Engine::load(model, each));
    const std::vector<Reply> replies = replies_to(engine, requests);
    for (size_t i = 0; i < replies.size(); ++i) EXPECT_TRUE(same_bits(replies[i], expected[i])) << i;
    const Statistics statistics = engine.statistics();
    EXPECT_THAT(statistics.accepted, testing::AllOf(testing::Gt(30), testing::Lt(statistics.drafted - 5)));
    EXPECT_TRUE(same_bits(must(engine.generate(onward)), must(plain.generate(onward))));
  }
}

INSTANTIATE_TEST_SUITE_P(Speculation, EachKind,
                         testing::Values("qwen3moe", "glmdsa", "qwen35.gguf", "gptoss", "zaya", "zaya.gguf", "gemma4",
                                         "qwen4exp", "glm5next", "ling3", "deepseek4", "laguna", "muse", "inkling2",
                                         "inkling2.gguf", "qwen3next_mtp", "qwen4exp_mtp", "glm5next_mtp.gguf",
                                         "deepseek4_mtp.gguf"));

TEST(DraftFile, GuessesAsTheLayerInTheModelsOwnFileDoes) {
  for (const std::string name : {"qwen3next", "qwen4exp", "glm5next", "deepseek4"}) {
    const auto outcome = [](const std::string& path) {
      Engine engine = must(Engine::load(tiny_model(path), drafting(2)));
      EXPECT_EQ(engine.plan().drafts, 2) << path;
      const Reply reply = must(engine.generate(narrow_request(1, 20, 60)));
      return std::tuple(reply.logprobs, engine.statistics().drafted, engine.statistics().accepted);
    };
    EXPECT_EQ(outcome("beside/" + name + ".gguf"), outcome(name + "_mtp.gguf"));
  }
}

TEST(DraftFile, CostsNeitherStoredWorkNorTheModel) {
  namespace fs = std::filesystem;
  const ScratchFolder scratch;
  const fs::path folder = scratch.path();
  const fs::path own = folder / "model-Q4.gguf", draft = folder / "mtp-model.gguf";
  const auto put = [](const std::string& name, const fs::path& path) {
    fs::copy_file(PLIMSOLL_TEST_MODELS "/beside/" + name, path, fs::copy_options::overwrite_existing);
  };
  put("deepseek4.gguf", own);
  Options options = drafting(2);
  options.cache_dir = folder / "cache";
  const Request request = narrow_request(1, 200, 30);
  const Reply expected = must(must(Engine::load(must(Model::open(own)), options)).generate(request));

  const auto run = [&] {
    Engine engine = must(Engine::load(must(Model::open(own)), options));
    const Reply reply = must(engine.generate(request));
    EXPECT_TRUE(same_bits(reply, expected));
    EXPECT_EQ(reply.cached_tokens, 200);
    return engine.plan();
  };
  put("mtp-deepseek4-F32.gguf", draft);
  EXPECT_EQ(run().drafts, 2);
  fs::resize_file(draft, 5000);
  EXPECT_THAT(run().warnings, testing::Contains(HasSubstr("mtp-model.gguf")));
  put("mtp-glm5next-F32.gguf", draft);
  EXPECT_THAT(run().warnings, testing::Contains(HasSubstr("another family")));
}

}  // namespace
}  // namespace plimsoll
