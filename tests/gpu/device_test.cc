// Whole engines with a GPU against engines without: on the simulated GPU always, and on a real one where there is one.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "cuda/open_cuda.h"
#include "engine/engine_parts.h"
#include "plan/costs.h"
#include "support/faulty_disk.h"
#include "support/simulated_gpu.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

testing::AssertionResult same_floats(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.empty() || a.size() != b.size()) return testing::AssertionFailure() << a.size() << " against " << b.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return testing::AssertionFailure() << a[i] << " against " << b[i] << " at " << i;
  }
  return testing::AssertionSuccess();
}

Bytes line_of(const std::vector<PlanItem>& items, std::string_view name) {
  const auto found = std::ranges::find_if(items, [&](const PlanItem& item) { return item.name.starts_with(name); });
  return found == items.end() ? Bytes() : found->bytes;
}

Options gpu_options(Options options = roomy_options()) {
  options.gpu_memory = GiB(2);
  return options;
}

// The limit that leaves about this share of the experts on the GPU when the context is full.
Options holding(const Model& model, Options options, double share) {
  const Plan plan = must(make_plan(model, gpu_options(options)));
  const auto lacking = static_cast<double>(line_of(plan.gpu_items, "expert cache").count()) * (1 - share);
  options.chunk = plan.options.chunk;
  options.gpu_memory =
      plan.gpu_planned - line_of(plan.gpu_items, "context KV of further") - Bytes(static_cast<uint64_t>(lacking));
  return options;
}

Engine load_with(const Model& model, const Options& options, std::unique_ptr<Accelerator> gpu) {
  return must(load_engine(model, must(make_plan(model, options)), must(open_disk(model.parts().catalogue.files)), {},
                          std::move(gpu)));
}

Engine on_cpu(const Model& model, Options options) {
  options.gpu_memory.reset();
  options.memory = roomy_options().memory;
  return must(Engine::load(model, options));
}

class OnGpu : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cuda") return;
    if (const auto gpu = open_cuda(); !gpu.ok()) GTEST_SKIP() << gpu.error().message;
  }
  Engine on_gpu(const Model& model, const Options& options) {
    return load_with(model, options, GetParam() == "cuda" ? nullptr : std::make_unique<SimulatedGpu>(traffic_));
  }

  GpuTraffic traffic_;
};

// A prompt, then single tokens.
std::vector<float> prompt_and_reply(Engine engine, uint32_t prompt_tokens, uint32_t reply_tokens) {
  std::vector<float> all;
  Sequence sequence = engine.new_sequence();
  for (uint32_t i = 0; i <= reply_tokens; ++i) {
    const std::vector<Token> tokens = random_tokens(i, i == 0 ? prompt_tokens : 1);
    const Feed feed{sequence, tokens, 20};
    must(engine.evaluate({&feed, 1}, [&](size_t, uint32_t, std::span<const float> logits) {
      all.insert(all.end(), logits.begin(), logits.end());
    }));
  }
  return all;
}

TEST_P(OnGpu, EachFamilyGivesTheCpusBits) {
  for (const char* name : {"llama.gguf", "llama3", "mixtral", "qwen2.gguf", "qwen3", "qwen3moe", "qwen3moe_mixed",
                           "olmoe", "granitemoeshared", "glm4moe", "quantized.gguf"}) {
    for (const KvTypes types : {KvTypes(), KvTypes{KvType::kQ8_0, KvType::kF32}}) {
      SCOPED_TRACE(name);
      const Model model = tiny_model(name);
      Options options = gpu_options();
      options.kv_types = types;
      EXPECT_THAT(must(make_plan(model, options)).warnings, IsEmpty());
      EXPECT_TRUE(same_floats(prompt_and_reply(on_gpu(model, options), 125, 5),
                              prompt_and_reply(on_cpu(model, options), 125, 5)));
    }
  }
}

TEST_P(OnGpu, NoLimitOrChunkChangesTheBits) {
  const Model model = tiny_model("quantized.gguf");
  Options options = roomy_options();
  options.context = 256;
  options.threads = 2;
  const std::vector<float> expected = prompt_and_reply(on_cpu(model, options), 150, 70);
  for (const double share : {0.0, 0.3}) {
    for (const uint32_t chunk : {5, 32, 100, 256}) {
      SCOPED_TRACE(testing::Message() << "share " << share << ", chunk " << chunk);
      options.chunk = 256;
      Options limited = holding(model, options, share);
      limited.chunk = chunk;
      if (chunk != 32) limited = tight(model, limited, MiB(6));
      EXPECT_TRUE(same_floats(prompt_and_reply(on_gpu(model, limited), 150, 70), expected));
    }
  }
}

TEST_P(OnGpu, LayersThatDoNotFitRunOnTheCpu) {
  const Model model = tiny_model("quantized.gguf");
  Options options = roomy_options();
  options.context = 256;
  options = holding(model, options, 0);
  *options.gpu_memory -= MiB(1);
  const Plan plan = must(make_plan(model, options));
  EXPECT_THAT(plan.warnings, Contains(HasSubstr("of 4 layers fit on the GPU")));
  EXPECT_TRUE(
      same_floats(prompt_and_reply(on_gpu(model, options), 90, 5), prompt_and_reply(on_cpu(model, options), 90, 5)));
}

TEST_P(OnGpu, WhatItLacksRunsOnTheCpuAndThePlanSaysSo) {
  for (const char* name : {"deepseek2lite", "deepseek3.gguf", "glmdsa", "glmdsa_colibri"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_model(name);
    const Options options = gpu_options();
    EXPECT_THAT(must(make_plan(model, options)).warnings, Contains(HasSubstr("attention stays on the CPU")));
    EXPECT_TRUE(
        same_floats(prompt_and_reply(on_gpu(model, options), 70, 5), prompt_and_reply(on_cpu(model, options), 70, 5)));
  }
}

TEST_P(OnGpu, FamiliesWithStateKeepTheirOwnBlocksOnTheCpu) {
  for (const std::string name : {"qwen35", "qwen35moe.gguf", "gptoss.gguf", "gptoss", "zaya"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_model(name);
    const Options options = gpu_options();
    const Plan plan = must(make_plan(model, options));
    const size_t layers = model.parts().spec.layers.size();
    const auto warning = [&](const char* block) {
      return Contains(HasSubstr(fmt::format("{0} stays on the CPU in {1} of {1} layers", block, layers)));
    };
    EXPECT_THAT(plan.warnings, warning("attention"));
    EXPECT_EQ(testing::Value(plan.warnings, warning("feed-forward block")), name != "qwen35");
    EXPECT_THAT(plan.gpu_items, testing::Not(IsEmpty()));
    EXPECT_TRUE(
        same_floats(prompt_and_reply(on_gpu(model, options), 70, 5), prompt_and_reply(on_cpu(model, options), 70, 5)));
  }
}

// Copies of pages are made, dropped and made again, and must never be stale.
TEST_P(OnGpu, ForksAndEditsGiveTheCpusBits) {
  const Model model = tiny_model("qwen3moe");
  const auto wander = [](Engine engine) {
    std::mt19937 random(7);
    std::vector<float> all;
    std::vector<Sequence> sequences;
    while (sequences.size() < 3) sequences.push_back(engine.new_sequence());
    for (uint32_t step = 0; step < 200; ++step) {
      const size_t first = random() % 3, second = (first + 1 + random() % 2) % 3;
      if (random() % 8 == 0) sequences[first] = sequences[second].fork();
      if (random() % 8 == 0) must(sequences[second].truncate(random() % 200));
      const auto position = static_cast<int32_t>(random() % 200);
      if (random() % 8 == 0) must(sequences[first].remove({position, position + 30}));
      if (random() % 8 == 0) must(sequences[second].shift({position, position + 50}, 7));
      const auto some = random_tokens(step, 1 + random() % 40), few = random_tokens(~step, 1 + random() % 3);
      const Feed feeds[] = {{sequences[first], some}, {sequences[second], few}};
      for (const Feed& feed : feeds) must(feed.sequence.truncate(feed.sequence.tokens() > 300 ? 70 : 300));
      must(engine.evaluate(std::span(feeds).first(1 + random() % 2),
                           [&](size_t, uint32_t, std::span<const float> logits) {
                             all.insert(all.end(), logits.begin(), logits.end());
                           }));
    }
    return all;
  };
  EXPECT_TRUE(
      same_floats(wander(on_gpu(model, holding(model, roomy_options(), 0))), wander(on_cpu(model, roomy_options()))));
}

TEST_P(OnGpu, RequestsTakeTurnsWhenItsContextMemoryIsShort) {
  const Model model = tiny_model("qwen3");
  Options options = roomy_options();
  options.context = 256;
  options.parallel = 3;
  options.chunk = 256;
  Engine engine = on_gpu(model, holding(model, options, 0)), reference = on_cpu(model, options);
  ASSERT_EQ(engine.parts().runner->memory().page_capacity(), 4);
  std::vector<Reply> replies(3);
  for (uint32_t i = 0; i < replies.size(); ++i) {
    must(engine.submit(sampled_request(random_tokens(i, 60), 100),
                       [&, i](Result<Reply> reply) { replies[i] = must(std::move(reply)); }));
  }
  while (engine.step()) {
  }
  for (uint32_t i = 0; i < replies.size(); ++i) {
    EXPECT_TRUE(same_bits(replies[i], must(reference.generate(sampled_request(random_tokens(i, 60), 100)))));
  }
}

TEST_P(OnGpu, ModelsWithADraftLayerGiveTheCpusReplies) {
  for (const char* name : {"glm4moe", "predictable"}) {
    const Model model = tiny_model(name);
    Request request = sampled_request(random_tokens(1, 50), 40);
    request.sampling.temperature = 0;
    EXPECT_TRUE(same_bits(must(on_gpu(model, gpu_options()).generate(request)),
                          must(on_cpu(model, gpu_options()).generate(request))));
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, OnGpu, testing::Values("simulated", "cuda"), [](const auto& test) { return test.param; });

TEST(GpuPlan, ListsWhatIsAllocatedAndKeepsTheLimit) {
  const Model model = tiny_model("quantized.gguf");
  for (const Options& options : {gpu_options(), holding(model, roomy_options(), 0.5)}) {
    GpuTraffic traffic;
    const Engine engine = load_with(model, options, std::make_unique<SimulatedGpu>(traffic));
    const Plan& plan = engine.plan();
    EXPECT_EQ(total_of(plan.gpu_items), plan.gpu_planned);
    EXPECT_LE(plan.gpu_planned, *options.gpu_memory);
    EXPECT_EQ(traffic.allocated + line_of(plan.gpu_items, "CUDA runtime"), plan.gpu_planned);
    EXPECT_GT(line_of(plan.items, "CUDA runtime"), Bytes());
    const Plan again = must(make_plan(model, plan.options));
    EXPECT_EQ(again.planned, plan.planned);
    EXPECT_EQ(again.gpu_planned, plan.gpu_planned);
  }
}

TEST(GpuPlan, DenseWeightsLeaveTheHost) {
  const Model model = tiny_model("qwen3");
  const Plan with = must(make_plan(model, gpu_options())), without = must(make_plan(model, roomy_options()));
  EXPECT_LT(line_of(with.items, "resident weights") * 3, line_of(without.items, "resident weights"));
}

TEST(GpuPlan, RefusesALimitThatHoldsNoLayerAndNamesOneThatDoes) {
  const Model model = tiny_model("quantized.gguf");
  Options options = roomy_options();
  options.gpu_memory = MiB(100);
  const Plan plan = must(make_plan(model, options));
  ASSERT_FALSE(plan.fits());
  EXPECT_EQ(plan.refusal->kind, ErrorKind::kDoesNotFit);
  const std::string& message = plan.refusal->message;
  options.gpu_memory = MiB(std::stoul(message.substr(message.find("--gpu-memory ") + 13)));
  EXPECT_TRUE(must(make_plan(model, options)).fits());
  *options.gpu_memory -= MiB(1);
  EXPECT_FALSE(must(make_plan(model, options)).fits());
}

TEST(GpuPlan, ShortensTheChunkForMaxBuffer) {
  const Model model = tiny_model("quantized.gguf");
  Options options = gpu_options();
  options.max_buffer = KiB(300);
  const Plan plan = must(make_plan(model, options));
  ASSERT_TRUE(plan.fits());
  EXPECT_LE(GpuCosts(model.parts().spec, plan.options).largest_buffer(*plan.options.chunk), KiB(300));
  EXPECT_LT(plan.options.chunk, must(make_plan(model, gpu_options())).options.chunk);
}

TEST(GpuCaches, AFailedReadLosesNothing) {
  const Model model = tiny_model("qwen3moe.gguf");
  Options options = holding(model, {.memory = MiB(512), .context = 64, .threads = 1}, 0.3);
  const Plan plan = must(make_plan(model, tight(model, options)));
  const Request request = sampled_request(random_tokens(1, 40), 2);
  const Reply expected = must(on_cpu(model, options).generate(request));
  int failed_loads = 0, failed_replies = 0;
  for (uint64_t n = 0;; n += 4) {
    GpuTraffic traffic;
    auto faulty = std::make_unique<FaultyDisk>(must(open_disk(model.parts().catalogue.files)), Faults{n, n});
    const FaultyDisk& disk = *faulty;
    Result<Engine> engine = load_engine(model, plan, std::move(faulty), {}, std::make_unique<SimulatedGpu>(traffic));
    failed_loads += !engine.ok();
    if (!engine.ok()) continue;
    const Result<Reply> reply = engine->generate(request);
    if (!disk.fired()) break;
    failed_replies += !reply.ok();
    ASSERT_EQ(engine->parts().runner->experts().pinned(), 0);
    ASSERT_TRUE(same_bits(must(engine->generate(request)), expected)) << "read " << n;
  }
  EXPECT_GT(failed_loads, 0);
  EXPECT_GT(failed_replies, 0);
}

TEST(GpuCaches, TwoTiersThatHoldTheExpertsBetweenThemReadEachOnce) {
  const Model model = tiny_model("quantized.gguf");
  Options options = holding(model, roomy_options(), 0.6);
  options.expert_cache = Bytes(must(make_plan(model, options)).experts.count() / 10 * 7);
  GpuTraffic traffic;
  Engine engine = load_with(model, options, std::make_unique<SimulatedGpu>(traffic));
  const Bytes loaded = engine.statistics().read;
  must(engine.generate(sampled_request(random_tokens(1, 1), 1)));
  EXPECT_EQ(engine.statistics().read, loaded);
  EXPECT_EQ(engine.statistics().expert_demands, 4 * 4);
}

TEST(GpuCaches, ExpertsThatAreUsedOftenMoveToTheGpuAndPagesStayThere) {
  const Model model = tiny_model("quantized.gguf");
  GpuTraffic traffic;
  Engine engine = load_with(model, holding(model, roomy_options(), 0.3), std::make_unique<SimulatedGpu>(traffic));
  Sequence sequence = engine.new_sequence();
  const auto repeat_token = [&](uint32_t count) {
    const std::vector<Token> tokens(count, 5);
    const Feed feed{sequence, tokens};
    const GpuTraffic before = traffic;
    must(engine.evaluate({&feed, 1}));
    return GpuTraffic{.uploaded = traffic.uploaded - before.uploaded, .sent = traffic.sent - before.sent};
  };
  EXPECT_GT(repeat_token(64).sent, Bytes());
  EXPECT_EQ(repeat_token(64).sent, Bytes());
  EXPECT_LT(repeat_token(1).uploaded, KiB(4));
}

}  // namespace
}  // namespace plimsoll
