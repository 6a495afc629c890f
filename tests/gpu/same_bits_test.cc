#include <gmock/gmock.h>

#include <sstream>

#include "gpu/lavapipe.h"
#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

struct Family {
  const char* model;
  std::vector<Shader> own_shaders;
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.model; }

class EachFamily : public OnLavapipe, public testing::WithParamInterface<Family> {
 protected:
  Model model_ = tiny_model(GetParam().model);
};

TEST_P(EachFamily, GivesTheLogitsOfTheCpuAtEveryLimit) {
  const std::vector<Token> tokens = random_tokens(1, 140);
  const std::vector<float> expected = cpu_logits(model_, tokens);
  Engine shared = must(Engine::load(model_, on_gpu()));
  EXPECT_THAT(shared.plan().warnings, testing::IsEmpty());
  EXPECT_TRUE(all_logits(shared, tokens) == expected);
  for (const Shader shader : GetParam().own_shaders) EXPECT_GT(launches(shared, shader), 0U) << code_of(shader).name;
  EXPECT_GT(shared.statistics().gpu_experts, 0U);
  EXPECT_EQ(shared.plan().gpu_parts->load.sublayers, model_.parts().spec.trunk.size());

  pose_as_discrete();
  const auto holds_one = [](const Plan&) { return true; };
  const auto holds_most = [](const Plan& plan) { return plan.gpu_parts->load.sublayers >= 3; };
  const std::span<const Token> start = std::span(tokens).first(70);
  for (const Bytes limit :
       {least_limit(model_, roomy_options(), holds_one), least_limit(model_, roomy_options(), holds_most)}) {
    Engine engine = must(Engine::load(model_, on_gpu(roomy_options(), limit)));
    const std::vector<float> found = all_logits(engine, start);
    EXPECT_TRUE(std::equal(found.begin(), found.end(), expected.begin())) << limit.count();
    EXPECT_GT(engine.statistics().gpu_launches, 0U);
    EXPECT_LE(engine.plan().gpu_planned, limit);
  }
}

TEST_P(EachFamily, AnswersAsTheCpuDoesBatchedAndFromThePrefixCache) {
  pose_as_discrete();
  Options options = roomy_options();
  options.parallel = 3;
  options.chunk = 48;
  options.threads = 2;
  options.kv_types = {KvType::kQ8_0, KvType::kF16};
  Engine cpu = must(Engine::load(model_, options)), gpu = must(Engine::load(model_, on_gpu(options)));
  std::vector<Request> requests;
  for (const uint32_t length : {70, 3, 21}) requests.push_back(sampled_request(random_tokens(length, length), 5));
  for (const bool is_cached : {false, true}) {
    std::vector<Reply> replies(requests.size());
    for (size_t i = 0; i < requests.size(); ++i)
      must(gpu.submit(requests[i], [&, i](Result<Reply> reply) { replies[i] = must(std::move(reply)); }));
    while (gpu.step()) {
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_TRUE(same_bits(replies[i], must(cpu.generate(requests[i]))));
      EXPECT_EQ(replies[i].cached_tokens > 0, is_cached);
      std::ranges::copy(replies[i].tokens, std::back_inserter(requests[i].prompt));
      requests[i].prompt.push_back(7);
    }
  }
  EXPECT_GT(launches(gpu, Shader::kProductFew), 0U);
}

INSTANTIATE_TEST_SUITE_P(
    Gpu, EachFamily,
    testing::Values(Family{"qwen3moe.gguf",
                           {Shader::kAttentionMany, Shader::kProductMany, Shader::kNorm, Shader::kRotate}},
                    Family{"qwen35moe.gguf", {Shader::kAttentionMany, Shader::kDeltaRule, Shader::kConvolve}},
                    Family{"qwen4exp.gguf", {Shader::kLatentAttention, Shader::kDeltaRule, Shader::kStreams}},
                    Family{"gptoss_mxfp4.gguf", {Shader::kAttentionMany, Shader::kQuantize, Shader::kActivate}},
                    Family{"gemma4moe.gguf", {Shader::kAttentionMany, Shader::kValues}},
                    Family{"glmdsa.gguf", {Shader::kLatentAttention}}));

using Engines = OnLavapipe;

// These have operations, types or layouts that stay on the CPU, or that the families above lack.
TEST_F(Engines, MixTheGpuWithTheCpuInOtherModels) {
  const std::vector<Token> tokens = random_tokens(2, 40);
  for (const char* name : {"deepseek4.gguf", "glm5next.gguf", "inkling2_nvfp4.gguf", "zaya", "deepseek3", "gptoss",
                           "qwen3moe_mixed", "glmdsa_colibri", "laguna.gguf"}) {
    const Model model = tiny_model(name);
    Engine engine = must(Engine::load(model, on_gpu()));
    EXPECT_TRUE(all_logits(engine, tokens) == cpu_logits(model, tokens)) << name;
    EXPECT_GT(engine.statistics().gpu_launches, 0U) << name;
  }
}

TEST_F(Engines, GiveTheEmbeddingsOfTheCpu) {
  const Model model = tiny_model("embedders/bert.gguf");
  const Options options{.memory = MiB(512), .parallel = 2, .threads = 1};
  const std::vector<std::vector<Token>> texts{{2, 40, 41, 90, 17, 3}, {2, 55, 3}};
  Engine cpu = must(Engine::load(model, options)), gpu = must(Engine::load(model, on_gpu(options)));
  EXPECT_EQ(must(gpu.embed(texts)), must(cpu.embed(texts)));
  EXPECT_GT(launches(gpu, Shader::kAttentionFew), 0U);
}

TEST_F(Engines, VerifyDraftsAndRewindTheStateOnTheGpu) {
  for (const char* name : {"qwen3next_mtp.gguf", "qwen4exp_mtp.gguf"}) {
    const Model model = tiny_model(name);
    Options options = roomy_options();
    const Request request = sampled_request(random_tokens(3, 10), 16);
    options.draft = 0;
    const Reply expected = must(must(Engine::load(model, options)).generate(request));
    options.draft = 3;
    Engine engine = must(Engine::load(model, on_gpu(options)));
    EXPECT_TRUE(same_bits(must(engine.generate(request)), expected)) << name;
    EXPECT_GT(engine.statistics().drafted, engine.statistics().accepted);
  }
}

// The host has little memory, so the prompt goes as a span that is longer than the GPU's chunk, and its experts come
// from the disk. With so many threads, only the most chosen of them pay to copy.
TEST_F(Engines, StreamExpertsThroughFewSlotsBesideTheCpu) {
  const Model model = tiny_model("quantized.gguf");
  Options options = roomy_options();
  options.host_heap = kHeapForParsing;
  const Request request = sampled_request(random_tokens(4, 700), 12);
  const Reply expected = must(must(Engine::load(model, options)).generate(request));
  options.threads = 24;
  options.chunk = 8;
  options.expert_cache = MiB(4);
  Engine engine = must(Engine::load(model, on_gpu(options)));
  ASSERT_LT(engine.plan().gpu_parts->load.scratch.rows, request.prompt.size());
  EXPECT_TRUE(same_bits(must(engine.generate(request)), expected));
  EXPECT_LT(launches(engine, Shader::kCombine), 100U);  // and not one for each chunk and layer
  const Statistics counted = engine.statistics();
  EXPECT_GT(counted.gpu_experts, 0U);
  EXPECT_LT(counted.gpu_experts, counted.expert_demands);
}

TEST_F(Engines, CopyEachExpertOnceForALongPromptThatTheHostHolds) {
  const Model model = tiny_model("quantized.gguf");
  const Request request = sampled_request(random_tokens(4, 300), 1);
  Options options = roomy_options();
  options.chunk = 32;
  Engine engine = must(Engine::load(model, on_gpu(options)));
  const GpuLoad& load = engine.plan().gpu_parts->load;
  ASSERT_TRUE(engine.plan().all_resident && load.expert_slots.count < load.experts);
  EXPECT_TRUE(same_bits(must(engine.generate(request)), must(must(Engine::load(model, options)).generate(request))));
  EXPECT_LE(engine.statistics().expert_demands, 2 * load.experts);  // the last token may be a step of its own
}

// The kernel for few queries takes four pages at a time, and both skip the pages before a window.
TEST_F(Engines, AttendDeepInTheContextAsTheCpuDoes) {
  for (const char* name : {"gptoss_mxfp4.gguf", "gemma4.gguf"}) {
    for (const KvType type : {KvType::kF16, KvType::kF32, KvType::kQ8_0}) {
      Options options = roomy_options();
      options.kv_types = {type, type};
      const Request request = sampled_request(random_tokens(8, 318), 5);
      Engine engine = must(Engine::load(tiny_model(name), on_gpu(options)));
      EXPECT_TRUE(same_bits(must(engine.generate(request)),
                            must(must(Engine::load(tiny_model(name), options)).generate(request))))
          << name;
      EXPECT_GT(launches(engine, Shader::kAttentionFew), 0U);
    }
  }
}

TEST_F(Engines, KeepTheHottestExpertsSoThatTheHostNoLongerReadsThem) {
  pose_as_discrete();
  Engine engine = must(Engine::load(tiny_model("qwen3moe.gguf"), on_gpu()));
  const std::vector<Token> tokens = random_tokens(5, 30);
  all_logits(engine, tokens);
  const Statistics first = engine.statistics();
  all_logits(engine, tokens);
  EXPECT_EQ(engine.statistics().expert_demands, first.expert_demands);
  EXPECT_EQ(engine.statistics().gpu_experts, 2 * first.gpu_experts);
}

TEST_F(Engines, SubmitADenseModelsTokenAtOnce) {
  Engine engine = must(Engine::load(tiny_model("qwen3.gguf"), on_gpu()));
  const Request request = sampled_request({1, 2, 3}, 20);
  must(engine.generate(request));
  EXPECT_LE(engine.statistics().gpu_submissions, *request.max_tokens + 4);
}

// Three sequences take turns in the slots of one, and each edit must see what the GPU wrote.
TEST_F(Engines, ForkEditAndSaveSequencesAsTheCpuDoes) {
  for (const char* name : {"qwen3.gguf", "qwen35.gguf", "gemma4.gguf"}) {
    const Model model = tiny_model(name);
    const auto history = [&](const Options& options) {
      Engine engine = must(Engine::load(model, options));
      std::stringstream saved;
      const auto feed = [&](Sequence& sequence, size_t count) {
        const std::vector<Token> tokens = random_tokens(6, count);
        const Feed one{sequence, tokens};
        must(engine.evaluate({&one, 1}, [&](size_t, uint32_t, std::span<const float> logits) {
          saved << testing::PrintToString(logits[0]);
        }));
      };
      Sequence first = engine.new_sequence(), other = engine.new_sequence();
      feed(first, 70);
      Sequence forked = first.fork();
      feed(other, 80);
      feed(forked, 3);
      feed(first, 2);
      if (!has_state(model.parts().spec)) {
        must(first.remove({5, 20}));
        must(first.shift({20, 100}, -15));
      }
      feed(first, 2);
      for (const Sequence* each : {&first, &other, &forked}) must(each->save(saved));
      return saved.str();
    };
    Options options = roomy_options();
    options.context = 128;
    options.parallel = 4;
    const std::string expected = history(options);
    const auto holds_all = [](const Plan& plan) { return plan.gpu_parts->share.head; };
    EXPECT_TRUE(history(on_gpu(options, least_limit(model, options, holds_all))) == expected) << name;
  }
}

TEST_F(Engines, LeaveInTheCacheFolderWhatTheCpuCanUse) {
  const Model model = tiny_model("qwen35moe.gguf");
  const ScratchFolder folder;
  Request request = sampled_request(random_tokens(7, 80), 4);
  Options options = roomy_options();
  Engine plain = must(Engine::load(model, options));
  options.cache_dir = folder.path();
  std::ranges::copy(must(must(Engine::load(model, on_gpu(options))).generate(request)).tokens,
                    std::back_inserter(request.prompt));
  const Reply reply = must(must(Engine::load(model, options)).generate(request));
  EXPECT_GE(reply.cached_tokens, 80U);
  EXPECT_TRUE(same_bits(reply, must(plain.generate(request))));
}

}  // namespace
}  // namespace plimsoll
