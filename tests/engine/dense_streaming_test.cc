// Dense weights in the pool: when they stream, and that nothing else changes.
#include <gmock/gmock.h>

#include <filesystem>

#include "engine/engine_parts.h"
#include "plimsoll/forecast.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(DenseStreaming, EveryTinyModelGivesItsResidentLogitsAtItsFloor) {
  const std::vector<Token> tokens = random_tokens(1, 12);
  const Options roomy{.memory = MiB(512), .context = 64, .threads = 1, .host_heap = kHeapForParsing};
  int models = 0, streamed = 0;
  for (const auto& entry : std::filesystem::directory_iterator(PLIMSOLL_TEST_MODELS)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(".") || name == "beside" || name == "embedders") continue;
    const Model model = tiny_model(name);
    Engine resident = must(Engine::load(model, roomy)), least = must(Engine::load(model, tight(model, roomy)));
    EXPECT_TRUE(all_logits(least, tokens) == all_logits(resident, tokens)) << name;
    Options few_rows = roomy;  // beside all dense weights, such steps guess their experts
    few_rows.chunk = 2;
    Engine guessing = must(Engine::load(model, tight_beside_dense(model, few_rows)));
    EXPECT_TRUE(all_logits(guessing, tokens) == all_logits(resident, tokens)) << name;
    ++models;
    streamed += least.parts().runner->dense().holds_all() ? 0 : 1;
  }
  EXPECT_GT(streamed, models * 9 / 10);
}

class DenseInThePool : public testing::Test {
 protected:
  Plan plan_with(Bytes memory, std::optional<uint32_t> context = 4096, uint32_t parallel = 1) const {
    return must(make_plan(
        model_,
        {.memory = memory, .context = context, .parallel = parallel, .threads = 1, .host_heap = kHeapForParsing}));
  }

  // What one more token of a reply reads, apart from its row of the embedding.
  static Bytes read_by_a_token(Engine& engine, size_t prompt_tokens) {
    std::vector<Bytes> read;
    Request request = sampled_request(random_tokens(1, prompt_tokens), 12);
    request.on_token = [&](const ReplyToken&) {
      read.push_back(engine.statistics().read);
      return true;
    };
    must(engine.generate(request));
    return Bytes((read.at(11) - read.at(1)).count() / 10);
  }

  const Model model_ = tiny_model("qwen3.gguf");
  const Plan roomy_ = plan_with(MiB(512));
};

TEST_F(DenseInThePool, ThePlansLimitsAreWhereStreamingStarts) {
  EXPECT_LT(roomy_.min_memory, roomy_.full_dense_memory);
  EXPECT_FALSE(plan_with(roomy_.full_dense_memory).pools_dense);
  EXPECT_TRUE(plan_with(roomy_.full_dense_memory - Bytes(1)).pools_dense);
  EXPECT_TRUE(plan_with(roomy_.resident_memory).all_resident);
  EXPECT_FALSE(plan_with(roomy_.resident_memory - Bytes(1)).all_resident);

  const Plan short_context = plan_with(MiB(512), 256);
  EXPECT_THAT(plan_with(short_context.dense_memory, 256).warnings, IsEmpty());
  EXPECT_THAT(plan_with(short_context.dense_memory - Bytes(1), 256).warnings,
              Contains(HasSubstr("MiB would avoid that")));
}

TEST_F(DenseInThePool, AnUnusedContextSendsNoWeightToTheDisk) {
  Engine engine = must(Engine::load_planned(model_, plan_with(roomy_.min_memory)));
  ASSERT_TRUE(engine.plan().pools_dense);
  EXPECT_EQ(read_by_a_token(engine, 100), Bytes());
  EXPECT_GT(read_by_a_token(engine, 4080), Bytes()) << "a full one does";
  engine.parts().runner->memory().prefixes().evict_one();
  EXPECT_EQ(read_by_a_token(engine, 1), Bytes()) << "and they come back";
}

TEST_F(DenseInThePool, TheDefaultContextsReservesSendNoWeightToTheDisk) {
  const Bytes least = plan_with(MiB(512), std::nullopt).dense_memory;
  for (const Bytes more : {Bytes(), KiB(100), MiB(1)}) {
    const Plan plan = plan_with(least + more, std::nullopt);
    EXPECT_EQ(forecast_traffic(model_, plan).dense_read, Bytes());
    EXPECT_THAT(plan.warnings, IsEmpty());
  }
}

TEST_F(DenseInThePool, ATokenReadsWhatTheForecastSaysAndLessWithMoreMemory) {
  const Model deep = tiny_model("gemma4.gguf");
  Options options{.memory = MiB(512), .context = 64, .threads = 1, .prefix_entries = 0, .host_heap = kHeapForParsing};
  const Plan all = must(make_plan(deep, options));
  Bytes before = Bytes::max();
  for (const uint64_t quarters : {0, 3}) {
    options.memory = all.min_memory + Bytes((all.dense_memory - all.min_memory).count() * quarters / 4);
    const Plan plan = must(make_plan(deep, options));
    Engine engine = must(Engine::load_planned(deep, plan));
    const Bytes read = read_by_a_token(engine, 4), forecast = forecast_traffic(deep, plan).dense_read;
    EXPECT_GE(read, forecast);
    EXPECT_LE(read, forecast + Bytes(forecast.count() / 2)) << "reads are widened to whole sectors";
    EXPECT_LT(read, std::exchange(before, read));
    const Statistics now = engine.statistics();
    EXPECT_LE(now.context + now.prefixes + now.scratch + now.experts + now.dense, plan.pool);
  }
}

TEST_F(DenseInThePool, ASecondRequestWaitsSoonerThanSendWeightsToTheDisk) {
  const Plan one = plan_with(MiB(512), 1024, 2);
  Engine engine = must(Engine::load_planned(model_, plan_with(one.full_dense_memory - Bytes(1), 1024, 2)));
  const Bytes loaded = engine.statistics().read;
  for (const uint32_t seed : {1, 2})
    must(engine.submit(sampled_request(random_tokens(seed, 560), 3),
                       [](Result<Reply> reply) { must(std::move(reply)); }));
  while (engine.step()) EXPECT_LE(engine.statistics().running, 1);
  EXPECT_TRUE(engine.parts().runner->dense().holds_all());
  EXPECT_LT(engine.statistics().read - loaded, engine.statistics().dense);
}

}  // namespace
}  // namespace plimsoll
