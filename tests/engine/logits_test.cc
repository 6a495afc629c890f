// The forward pass against other implementations, and against itself under every setting.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>

#include "engine/model_parts.h"
#include "support/instruction_sets.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

// The largest difference from the oracle's logits, as a share of the largest of them.
double distance_from_oracle(const Model& model, const std::string& oracle, KvType kv_type = KvType::kF32,
                            std::optional<uint32_t> context = roomy_options().context) {
  std::ifstream file(PLIMSOLL_TEST_DATA "/logits/" + oracle + ".txt");
  std::string line;
  std::getline(file, line);
  std::istringstream ids(line);
  const std::vector<Token> tokens{std::istream_iterator<Token>(ids), {}};

  Options options = roomy_options();
  options.kv_types = {kv_type, kv_type};
  options.context = context;
  Engine engine = must(Engine::load(model, options));
  const std::vector<float> logits = all_logits(engine, tokens);

  double difference = 0, largest = 0;
  for (size_t position = 0; file >> position;) {
    for (size_t id = 0; id < model.vocabulary_size(); ++id) {
      double expected = NAN;
      file >> expected;
      const double error = std::abs(logits.at(position * model.vocabulary_size() + id) - expected);
      difference = std::isnan(error) ? INFINITY : std::max(difference, error);
      largest = std::max(largest, std::abs(expected));
    }
  }
  return difference / largest;  // NaN, which passes no comparison, if the file had no logits
}

template <class... Rest>
double distance_from_oracle(const std::string& model_name, const Rest&... rest) {
  return distance_from_oracle(tiny_model(model_name), rest...);
}

std::vector<float> logits_of(const std::string& name, KvType kv_type = KvType::kF16, size_t tokens = 200) {
  Options options = roomy_options();
  options.kv_types = {kv_type, kv_type};
  Engine engine = must(Engine::load(tiny_model(name), options));
  return all_logits(engine, random_tokens(1, tokens));
}

class EachFamily : public testing::TestWithParam<std::string> {};

TEST_P(EachFamily, SafetensorsMatchTransformers) {
  on_each_instruction_set([] { EXPECT_LT(distance_from_oracle(GetParam(), GetParam() + ".transformers"), 1e-3); });
}

TEST_P(EachFamily, GgufMatchesLlamaCpp) {
  EXPECT_LT(distance_from_oracle(GetParam() + ".gguf", GetParam() + ".llamacpp"), 1e-3);
}

INSTANTIATE_TEST_SUITE_P(Logits, EachFamily,
                         testing::Values("llama", "llama3", "mixtral", "qwen2", "qwen3", "qwen3moe", "olmoe",
                                         "granitemoe", "granitemoeshared", "deepseek2lite", "deepseek3", "deepseek32",
                                         "glmdsa", "glm4moe", "qwen35", "qwen35moe", "granite", "phi3", "phi4mini",
                                         "zaya", "gemma3", "gemma4", "gemma4moe", "qwen4exp", "qwen3next", "minimaxm2",
                                         "glm5next", "ling3", "deepseek4", "laguna", "muse", "inkling2"),
                         [](const auto& test) { return test.param; });

class OracleLogits : public testing::TestWithParam<std::string> {};

// Or a block could be broken, and still match.
TEST_P(OracleLogits, EveryKindOfWeightShows) {
  const Catalogue catalogue = tiny_model(GetParam() + ".gguf").parts().catalogue;
  const std::string whole = (std::stringstream() << std::ifstream(catalogue.path).rdbuf()).str();
  const ScratchFolder scratch;
  std::set<std::string> seen;
  for (const TensorInfo& tensor : catalogue.tensors) {
    const std::string kind = tensor.name.substr(tensor.name.starts_with("blk.") ? tensor.name.find('.', 4) : 0);
    if (!seen.insert(kind).second) continue;
    std::vector<uint32_t> words(tensor.size / sizeof(uint32_t));
    std::memcpy(words.data(), &whole[tensor.offset], tensor.size);
    std::ranges::reverse(words);
    const bool negates = tensor.type == WeightType::F32 && kind != ".ssm_a";
    for (uint32_t& word : words) word ^= negates ? 1U << 31 : 0;
    std::string broken = whole;
    std::memcpy(&broken[tensor.offset], words.data(), tensor.size);
    const Model model = must(Model::open(scratch.write(std::to_string(seen.size()) + ".gguf", broken)));
    EXPECT_GT(distance_from_oracle(model, GetParam() + ".llamacpp"), 1e-3) << tensor.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Logits, OracleLogits,
                         testing::Values("qwen4exp", "qwen3next", "minimaxm2", "glm5next", "ling3", "deepseek4",
                                         "laguna", "muse", "inkling2"),
                         [](const auto& test) { return test.param; });

TEST(Logits, DenseLayersAmongRoutedOnes) {
  EXPECT_LT(distance_from_oracle("qwen3moe_mixed", "qwen3moe_mixed.transformers"), 1e-3);
}

TEST(Logits, GroupsUnderSoftmax) { EXPECT_LT(distance_from_oracle("deepseek2", "deepseek2.transformers"), 1e-3); }

TEST(Logits, LatentAttentionThatRotatesHalves) {
  EXPECT_LT(distance_from_oracle("glm4moelite", "glm4moelite.transformers"), 1e-3);
}

TEST(Logits, GemmaAsTransformersSavesIt) {
  EXPECT_LT(distance_from_oracle("gemma3_text", "gemma3_text.transformers"), 1e-3);
  EXPECT_LT(distance_from_oracle("gemma4moe_text", "gemma4moe_text.transformers"), 1e-3);
}

TEST(Logits, FoldersAsTransformersSavesThem) {
  for (const std::string name :
       {"qwen4", "qwen4moe", "glm5next_saved", "ling3_saved", "deepseek4_saved", "laguna_saved", "inkling2_saved"}) {
    EXPECT_LT(distance_from_oracle(name, name + ".transformers"), 1e-3) << name;
  }
}

TEST(Logits, ZayaWithLongerConvolutions) {
  on_each_instruction_set([] { EXPECT_LT(distance_from_oracle("zaya_wide", "zaya_wide.transformers"), 1e-3); });
}

// llama.cpp ignores the window, so its logits end there.
TEST(Logits, Phi3SlidesFromAGgufToo) { EXPECT_LT(distance_from_oracle("phi3.gguf", "phi3.transformers"), 1e-3); }

TEST(Logits, LongRopeHasItsShortFactorsUnlessALongerContextIsAskedFor) {
  for (const std::optional<uint32_t> context : {std::optional<uint32_t>(), std::optional(256U)}) {
    EXPECT_LT(distance_from_oracle("phi4mini", "phi4mini_short.transformers", KvType::kF32, context), 1e-3);
    EXPECT_LT(distance_from_oracle("phi4mini.gguf", "phi4mini_short.llamacpp", KvType::kF32, context), 1e-3);
  }
  EXPECT_GT(distance_from_oracle("phi4mini", "phi4mini_short.transformers", KvType::kF32, 257), 0.1);
}

TEST(Logits, GptOssWithDecodedExpertsMatchesBoth) {
  on_each_instruction_set([] {
    EXPECT_LT(distance_from_oracle("gptoss.gguf", "gptoss.transformers"), 1e-3);
    EXPECT_LT(distance_from_oracle("gptoss.gguf", "gptoss.llamacpp"), 1e-3);
  });
}

TEST(Logits, GptOssInMxfp4IsWithinThreePercent) {
  on_each_instruction_set([] {
    EXPECT_LT(distance_from_oracle("gptoss", "gptoss.transformers"), 0.03);
    EXPECT_LT(distance_from_oracle("gptoss_mxfp4.gguf", "gptoss_mxfp4.llamacpp"), 0.03);
  });
}

TEST(Logits, GptOssInMxfp4HasTheSameBitsFromEachContainer) {
  EXPECT_TRUE(logits_of("gptoss") == logits_of("gptoss_mxfp4.gguf"));
  EXPECT_TRUE(logits_of("gptoss") == logits_of("gptoss_mlx"));
}

TEST(Logits, SplitGgufFromItsSecondPart) {
  EXPECT_LT(distance_from_oracle("split-00002-of-00003.gguf", "qwen3moe.llamacpp"), 1e-3);
}

TEST(Logits, HalfPrecisionContextIsClose) {
  EXPECT_LT(distance_from_oracle("qwen3", "qwen3.transformers", KvType::kF16), 5e-3);
}

// Rounding activations to 8 bits puts llama.cpp 1.7% from transformers on the decoded weights.
TEST(Logits, QuantizedWeightsAreWithinThreePercent) {
  on_each_instruction_set([] {
    EXPECT_LT(distance_from_oracle("quantized.gguf", "quantized.transformers"), 0.03);
    EXPECT_LT(distance_from_oracle("quantized.gguf", "quantized.llamacpp"), 0.03);
  });
}

TEST(Logits, Nvfp4WithItsFactorsIsWithinThreePercent) {
  on_each_instruction_set(
      [] { EXPECT_LT(distance_from_oracle("inkling2_nvfp4.gguf", "inkling2_nvfp4.llamacpp"), 0.03); });
}

class EachMlxLayout : public testing::TestWithParam<std::string> {};

TEST_P(EachMlxLayout, MatchesTransformersOnTheCheckpoint) {
  EXPECT_LT(distance_from_oracle(GetParam() + "_mlx", GetParam() + ".transformers"), 1e-3);
}

INSTANTIATE_TEST_SUITE_P(Logits, EachMlxLayout,
                         testing::Values("mixtral", "qwen3moe", "olmoe", "granitemoe", "deepseek2lite", "deepseek3",
                                         "deepseek32", "glmdsa", "glm4moelite", "glm4moe", "qwen35", "qwen35moe"),
                         [](const auto& test) { return test.param; });

// These oracles round each product's input as Plimsoll does (tools/oracles/rounding.py).
TEST(Logits, QuantizedMlxFoldersMatchMlxLm) {
  for (const std::string name : {"wide", "llama3", "deepseek2lite", "deepseek3", "qwen35moe", "gptoss"}) {
    on_each_instruction_set(
        [&] { EXPECT_LT(distance_from_oracle(name + "_mlx_quantized", name + ".mlx"), 1e-4) << name; });
  }
}

TEST(Logits, FiveLayersFromColibriMatchTransformers) {
  on_each_instruction_set(
      [] { EXPECT_LT(distance_from_oracle("glmdsa_colibri", "glmdsa_colibri.transformers"), 1e-4); });
}

TEST(Logits, TheSameWeightsGiveTheSameBitsFromEachContainer) {
  for (const std::string name : {"glmdsa", "phi3"}) EXPECT_TRUE(logits_of(name) == logits_of(name + ".gguf")) << name;
}

// How far one run's logits are from another's at the median position, as a share of that position's largest. Rounding
// may swap a chosen row or expert for its runner-up, which moves a few positions much further.
double median_distance(const std::string& name, KvType narrow_type) {
  constexpr size_t kTokens = 100;
  const std::vector<float> first = logits_of(name, KvType::kF32, kTokens),
                           second = logits_of(name, narrow_type, kTokens);
  const size_t vocabulary = first.size() / kTokens;
  std::vector<double> distances;
  for (size_t at = 0; at < first.size(); at += vocabulary) {
    float difference = 0, largest = 0;
    for (size_t i = at; i < at + vocabulary; ++i) {
      difference = std::isnan(second[i]) ? INFINITY : std::max(difference, std::abs(first[i] - second[i]));
      largest = std::max(largest, std::abs(first[i]));
    }
    distances.push_back(difference / largest);
  }
  std::ranges::sort(distances);
  return distances[distances.size() / 2];
}

TEST(Logits, NarrowLatentRowsAreClose) {
  EXPECT_LT(median_distance("deepseek3", KvType::kF16), 5e-3);
  EXPECT_LT(median_distance("deepseek3", KvType::kQ8_0), 0.03);
}

class SameBits : public testing::TestWithParam<std::string> {};

TEST_P(SameBits, ForAnyMemoryChunkAndThreads) {
  const Model model = tiny_model(GetParam());
  const std::vector<Token> tokens = random_tokens(1, 700);
  const auto logits_with = [&](const Options& options) {
    Engine engine = must(Engine::load(model, options));
    return all_logits(engine, tokens);
  };
  const std::vector<float> expected = logits_with(roomy_options());
  ASSERT_TRUE(std::ranges::all_of(expected, [](float logit) { return std::isfinite(logit); }));

  const Options least = tight(model, {.context = 1024, .threads = 1, .host_heap = kHeapForParsing});
  EXPECT_TRUE(logits_with(least) == expected) << "at the least memory";
  const Bytes all_experts = must(make_plan(model, roomy_options())).experts;
  uint32_t variation = 0;
  for (const uint32_t chunk : {1, 7, 64, 512}) {
    for (const uint32_t share : {4, 1}) {
      Options options = roomy_options();
      options.chunk = chunk;
      options.threads = chunk == 1 ? 1 : 1 + ++variation % 3;
      options.expert_cache = Bytes(all_experts.count() / share);
      if (!must(make_plan(model, options)).fits()) options.expert_cache = all_experts - Bytes(all_experts.count() / 8);
      EXPECT_TRUE(logits_with(options) == expected) << "chunk " << chunk << ", threads " << *options.threads;
    }
  }
}

TEST_P(SameBits, BesideAnyBatchMates) {
  Options options = roomy_options();
  options.chunk = 50;
  options.threads = 2;
  const Model model = tiny_model(GetParam());
  Engine engine = must(Engine::load(model, options));
  const std::vector<std::vector<Token>> texts = {random_tokens(1, 3), random_tokens(2, 131), random_tokens(3, 70)};
  std::vector<Sequence> sequences;
  std::vector<std::vector<float>> together(texts.size());
  while (sequences.size() < texts.size()) sequences.push_back(engine.new_sequence());
  for (const bool last_token : {false, true}) {
    std::vector<Feed> feeds;
    for (size_t i = 0; i < texts.size(); ++i) {
      const std::span<const Token> text = texts[i];
      feeds.push_back({sequences[i], last_token ? text.last(1) : text.first(text.size() - 1), 1000});
    }
    must(engine.evaluate(feeds, [&](size_t feed, uint32_t, std::span<const float> logits) {
      together[feed].insert(together[feed].end(), logits.begin(), logits.end());
    }));
  }
  for (size_t i = 0; i < texts.size(); ++i) EXPECT_TRUE(together[i] == all_logits(engine, texts[i])) << i;
}

TEST_P(SameBits, ColdWarmAndHalfCached) {
  const Model model = tiny_model(GetParam());
  const std::vector<Token> prompt = random_tokens(1, 300);
  Engine engine = must(Engine::load(model, roomy_options()));
  const Reply cold = must(engine.generate(sampled_request(prompt, 20)));
  EXPECT_EQ(cold.cached_tokens, 0);

  const uint64_t computed = engine.statistics().computed_tokens;
  const Reply first_token = must(engine.generate(sampled_request(prompt, 1)));
  EXPECT_EQ(engine.statistics().computed_tokens, computed) << "repeating a prompt computes nothing";
  EXPECT_EQ(first_token.logprobs[0], cold.logprobs[0]);
  const Reply warm = must(engine.generate(sampled_request(prompt, 20)));
  EXPECT_EQ(warm.cached_tokens, 300);
  EXPECT_TRUE(same_bits(warm, cold));

  Engine other = must(Engine::load(model, roomy_options()));
  std::vector<Token> diverging = prompt;
  diverging[150] = 256;
  Request earlier = sampled_request(diverging, 5);
  earlier.boundaries = {150};
  must(other.generate(earlier));
  const Reply half = must(other.generate(sampled_request(prompt, 20)));
  EXPECT_EQ(half.cached_tokens, 150);
  EXPECT_TRUE(same_bits(half, cold));
}

INSTANTIATE_TEST_SUITE_P(Logits, SameBits,
                         testing::Values("quantized.gguf", "granitemoeshared", "glmdsa_colibri", "wide_mlx_quantized",
                                         "deepseek32.gguf", "qwen35.gguf", "qwen35moe", "gptoss", "zaya", "zaya.gguf",
                                         "granite.gguf", "phi3", "phi4mini.gguf", "gemma3_text", "gemma4.gguf",
                                         "gemma4moe", "qwen4exp.gguf", "qwen4moe", "qwen3next", "minimaxm2.gguf",
                                         "glm5next.gguf", "ling3", "deepseek4.gguf", "laguna", "muse", "inkling2",
                                         "inkling2_nvfp4.gguf"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '.', '_');
                           return name;
                         });

}  // namespace
}  // namespace plimsoll
