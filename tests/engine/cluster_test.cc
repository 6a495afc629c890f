// Rank 0 and its workers in one process, with speeds and failures as each test likes them.
#include "plimsoll/cluster.h"

#include <gmock/gmock.h>

#include "compute/ranks/exchange.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using testing::HasSubstr;

constexpr RankFacts kSlowDisk{{.disk_bytes = 1e7, .int8_products = 1e11, .weight_bytes = 1e10}, 1e10, 1e-6, MiB(4)};

// With the least cache of experts.
Options streaming(const Model& model) {
  Options options = roomy_options();
  options.draft = 0;
  Options least = options;
  least.memory = must(make_worker_plan(model, options)).min_memory;
  options.expert_cache = must(make_worker_plan(model, least)).pool;
  return options;
}

class LocalCluster final : public Cluster {
 public:
  struct Rank {
    RankFacts facts = kSlowDisk;
    std::optional<ExpertWorker> worker;
    size_t answers_left = SIZE_MAX;
    bool is_lost = false;
    std::vector<std::byte> request;
    std::span<std::byte> reply;
  };

  LocalCluster(const Model& model, uint32_t count, const Options& options) : ranks(count) {
    for (uint32_t rank = 1; rank < count; ++rank) ranks[rank].worker = must(ExpertWorker::load(model, options));
  }

  Engine load(const Model& model, Options options) {
    options.ranks = static_cast<uint32_t>(ranks.size());
    options.cluster = this;
    return must(Engine::load(model, options));
  }
  double experts_of(uint32_t rank) const { return static_cast<double>(ranks[rank].worker->experts()); }

  const RankFacts& facts(uint32_t rank) const override { return ranks[rank].facts; }
  bool is_lost(uint32_t rank) const override { return ranks[rank].is_lost; }
  void ask(uint32_t rank, std::span<const std::byte> request, std::span<std::byte> reply, double) override {
    EXPECT_FALSE(ranks[rank].is_lost);
    ranks[rank].request.assign(request.begin(), request.end());
    ranks[rank].reply = reply;
    std::ranges::fill(reply, std::byte{0xFF});
  }
  bool await(uint32_t index) override {
    Rank& rank = ranks[index];
    rank.is_lost = rank.answers_left-- == 0;
    if (rank.is_lost) return false;
    std::ranges::copy(rank.request, rank.worker->inbox().begin());
    const std::span<const std::byte> reply = must(rank.worker->answer(rank.request.size()));
    EXPECT_EQ(reply.size(), rank.reply.size());
    std::ranges::copy(reply, rank.reply.begin());
    return true;
  }

  std::vector<Rank> ranks;
};

std::vector<float> logits_alone(const Model& model, std::span<const Token> tokens) {
  Engine engine = must(Engine::load(model, roomy_options()));
  return all_logits(engine, tokens);
}

TEST(Ranks, GiveTheLogitsOfOneMachineForEveryKindOfExpert) {
  const std::vector<Token> tokens = random_tokens(1, 30);
  for (const char* name : {"qwen3moe_mixed", "glmdsa_colibri", "gptoss", "gptoss_mxfp4.gguf", "gemma4moe.gguf", "zaya",
                           "deepseek4.gguf", "inkling2_nvfp4.gguf", "qwen4exp.gguf", "deepseek3_mlx_quantized"}) {
    const Model model = tiny_model(name);
    const std::vector<float> expected = logits_alone(model, tokens);
    for (const auto& [ranks, chunk] : {std::pair{2U, 30U}, {4U, 3U}}) {
      Options options = streaming(model);
      options.chunk = chunk;
      LocalCluster cluster(model, ranks, options);
      Engine engine = cluster.load(model, options);
      EXPECT_TRUE(all_logits(engine, tokens) == expected) << name << " on " << ranks;
      EXPECT_GT(cluster.experts_of(1), 0) << name;
    }
  }
}

class OnRanks : public testing::Test {
 protected:
  Reply alone(const Request& request) const {
    return must(must(Engine::load(model_, roomy_options())).generate(request));
  }

  Model model_ = tiny_model("quantized.gguf");
  Options options_ = streaming(model_);
  Request decoding_ = sampled_request({1}, 40);
};

TEST_F(OnRanks, ALongPromptTakesRoundsAndSurvivesALossInAnyOfThem) {
  const Request request = sampled_request(random_tokens(2, 600), 3);
  const Reply expected = alone(request);
  options_.chunk = 16;
  for (const size_t answers : {size_t{0}, size_t{1}, SIZE_MAX}) {
    LocalCluster cluster(model_, 3, options_);
    cluster.ranks[1].answers_left = answers;
    Engine engine = cluster.load(model_, options_);
    EXPECT_TRUE(same_bits(must(engine.generate(request)), expected)) << answers;
    EXPECT_EQ(cluster.is_lost(1), answers != SIZE_MAX);
  }
}

TEST_F(OnRanks, RankZeroGoesOnWhenAllOthersAreLost) {
  LocalCluster cluster(model_, 3, options_);
  cluster.ranks[1].answers_left = 5;
  cluster.ranks[2].answers_left = 30;
  EXPECT_TRUE(same_bits(must(cluster.load(model_, options_).generate(decoding_)), alone(decoding_)));
  EXPECT_TRUE(cluster.is_lost(1) && cluster.is_lost(2));
}

TEST_F(OnRanks, SharesFollowTheDisks) {
  LocalCluster cluster(model_, 3, options_);
  cluster.ranks[2].facts.machine.disk_bytes *= 2;
  must(cluster.load(model_, options_).generate(sampled_request(random_tokens(2, 100), 1)));
  EXPECT_NEAR(cluster.experts_of(2) / cluster.experts_of(1), 2, 0.5);
}

TEST_F(OnRanks, SharesFollowTheMemoryAndWhatOneHoldsIsNotReadAgain) {
  LocalCluster cluster(model_, 3, options_);
  cluster.ranks[2].worker = must(ExpertWorker::load(model_, roomy_options()));
  cluster.ranks[2].facts.expert_cache = must(make_worker_plan(model_, roomy_options())).pool;
  Engine engine = cluster.load(model_, options_);
  must(engine.generate(decoding_));
  EXPECT_GT(cluster.experts_of(2), 2 * cluster.experts_of(1));
  EXPECT_LE(cluster.ranks[2].worker->read(), engine.plan().experts);
}

TEST_F(OnRanks, OverASlowLinkAPromptStaysAtRankZeroAndDecodingDoesNot) {
  LocalCluster cluster(model_, 2, options_);
  cluster.ranks[1].facts.link_bytes = 1e5;
  Engine engine = cluster.load(model_, options_);
  must(engine.generate(sampled_request(random_tokens(3, 400), 1)));
  const double in_prompt = cluster.experts_of(1), at_root = static_cast<double>(engine.statistics().expert_demands);
  EXPECT_LT(in_prompt, at_root / 4);
  must(engine.generate(decoding_));
  EXPECT_GT(cluster.experts_of(1), in_prompt + *decoding_.max_tokens);
}

TEST_F(OnRanks, DraftsAndBatchMatesKeepTheirBits) {
  const Model model = tiny_model("qwen3next_mtp.gguf");
  const std::array requests{sampled_request(random_tokens(4, 9), 12), sampled_request(random_tokens(5, 20), 12)};
  Options options = streaming(model);
  LocalCluster cluster(model, 3, options);
  options.expert_cache = *options.expert_cache * 2;
  options.draft = 2;
  options.parallel = 2;
  Engine engine = cluster.load(model, options), plain = must(Engine::load(model, roomy_options()));
  for (const Request& request : requests) {
    must(engine.submit(request, [expected = must(plain.generate(request))](const Result<Reply>& reply) {
      EXPECT_TRUE(same_bits(must(reply), expected));
    }));
  }
  while (engine.step()) {
  }
  EXPECT_GT(engine.statistics().drafted, 0U);
  EXPECT_GT(cluster.experts_of(2), 0);
}

TEST_F(OnRanks, AWorkerAnswersOrRefusesADamagedRequest) {
  LocalCluster cluster(model_, 2, options_);
  must(cluster.load(model_, options_).generate(sampled_request({1, 2, 3}, 1)));
  const std::vector<std::byte>& sound = cluster.ranks[1].request;
  ExpertWorker& worker = *cluster.ranks[1].worker;
  const size_t head_bytes = reinterpret_cast<const RequestHead*>(sound.data())->bytes_before_rows();
  int refused = 0;
  for (size_t bit = 0; bit < 8 * head_bytes; bit += 3) {
    std::ranges::copy(sound, worker.inbox().begin());
    worker.inbox()[bit / 8] ^= std::byte{1} << bit % 8;
    refused += worker.answer(sound.size()).ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 50);
  std::ranges::copy(sound, worker.inbox().begin());
  EXPECT_THAT(worker.answer(sound.size() - 1).error().message, HasSubstr("is damaged"));
  EXPECT_TRUE(worker.answer(sound.size()).ok());
}

TEST_F(OnRanks, TheForecastRisesWithMachinesButNeverFallsBelowOnesOwn) {
  const Plan plan = must(make_plan(model_, options_));
  const auto speed = [&](size_t count, double link_bytes) {
    const std::vector<RankFacts> ranks(count, {kSlowDisk.machine, link_bytes});
    return forecast_cluster_speed(model_, plan, ranks).likely;
  };
  EXPECT_NEAR(speed(4, 1e10) / speed(2, 1e10), 2, 0.1);  // a token has four experts in a layer
  EXPECT_EQ(speed(2, 1), forecast_decode_speed(forecast_traffic(model_, plan), kSlowDisk.machine).likely);
}

TEST(Ranks, AreRefusedWhereTheyCannotWork) {
  Options options = roomy_options();
  options.ranks = 2;
  EXPECT_THAT(make_plan(tiny_model("qwen3.gguf"), options).error().message, HasSubstr("this one has none"));
  EXPECT_THAT(Engine::load(tiny_model("qwen3moe.gguf"), options).error().message, HasSubstr("Options::cluster"));
  EXPECT_NE(must(rank_signature(tiny_model("gptoss.gguf"))).model,
            must(rank_signature(tiny_model("gptoss_mxfp4.gguf"))).model);
}

}  // namespace
}  // namespace plimsoll
