#include "engine/default_sampling.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>

namespace plimsoll {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Keys = std::map<std::string, MetadataValue>;

SamplingDefaults read(const std::string& prefix, const Keys& keys) {
  Metadata metadata;
  for (const auto& [key, value] : keys) metadata.set(prefix + key, value);
  return read_sampling_defaults(metadata);
}

SamplingDefaults of_folder(const Keys& keys) { return read("generation.", keys); }
SamplingDefaults of_gguf(const Keys& keys) { return read("general.sampling.", keys); }

std::array<float, 5> main_settings(const SamplingDefaults& defaults) {
  const Sampling& s = defaults.sampling;
  return {s.temperature, static_cast<float>(s.top_k), s.top_p, s.min_p, s.repeat_penalty};
}

TEST(DefaultSampling, AFolderIsGreedyOnlyIfItSaysSo) {
  EXPECT_THAT(main_settings(of_folder({{"temperature", 1.0}, {"top_p", 0.95}})), ElementsAre(1, 0, 0.95F, 0, 1));
  EXPECT_THAT(main_settings(of_folder({{"eos_token_id", int64_t{2}}, {"repetition_penalty", 1.05}})),
              ElementsAre(0.7F, 40, 0.95F, 0, 1.05F));
  EXPECT_EQ(of_folder({{"do_sample", false}, {"temperature", 0.6}}).sampling.temperature, 0);
  EXPECT_EQ(of_folder({{"temperature", 0.0}}).sampling.temperature, 0);
}

TEST(DefaultSampling, WithDoSampleAFolderIsReadAsInTransformers) {
  EXPECT_THAT(main_settings(of_folder({{"do_sample", true}})), ElementsAre(1, 50, 1, 0, 1));
  const SamplingDefaults all = of_folder({{"do_sample", true},
                                          {"temperature", std::string("0.6")},
                                          {"top_k", int64_t{20}},
                                          {"top_p", 0.8},
                                          {"min_p", 0.1},
                                          {"presence_penalty", 1.5},
                                          {"frequency_penalty", 0.5}});
  EXPECT_THAT(main_settings(all), ElementsAre(0.6F, 20, 0.8F, 0.1F, 1));
  EXPECT_EQ(all.sampling.presence_penalty, 1.5F);
  EXPECT_EQ(all.sampling.frequency_penalty, 0.5F);
  EXPECT_THAT(all.warnings, ElementsAre());
}

TEST(DefaultSampling, ConfigJsonCountsOnlyIfItAsksToSample) {
  EXPECT_EQ(read("", {{"do_sample", true}, {"temperature", 0.3}}).sampling.temperature, 0.3F);
  EXPECT_EQ(read("", {{"do_sample", false}, {"temperature", 1.0}}).sampling.temperature, 0.7F);
}

TEST(DefaultSampling, GgufKeysGoOverChatDefaults) {
  EXPECT_THAT(main_settings(of_gguf({})), ElementsAre(0.7F, 40, 0.95F, 0, 1));
  EXPECT_THAT(main_settings(of_gguf({{"temp", 0.25}, {"top_k", int64_t{-1}}, {"min_p", 0.5}})),
              ElementsAre(0.25F, 0, 0.95F, 0.5F, 1));
  const auto penalty_over = [](int64_t last) {
    const Sampling sampling = of_gguf({{"penalty_repeat", 1.5}, {"penalty_last_n", last}}).sampling;
    return std::pair(sampling.repeat_penalty, sampling.repeat_window);
  };
  EXPECT_EQ(penalty_over(64), std::pair(1.5F, 64U));
  EXPECT_EQ(penalty_over(-1), std::pair(1.5F, 0U));
  EXPECT_EQ(penalty_over(0), std::pair(1.0F, 0U));
}

TEST(DefaultSampling, WhatIsNotAppliedIsNamed) {
  const SamplingDefaults gguf = of_gguf({{"top_p", 7.0}, {"penalty_repeat", 1e300}, {"mirostat", int64_t{2}}});
  EXPECT_THAT(main_settings(gguf), ElementsAre(0.7F, 40, 0.95F, 0, 1));
  EXPECT_THAT(gguf.warnings, ElementsAre(HasSubstr("top_p"), HasSubstr("penalty_repeat"), HasSubstr("mirostat")));
  const SamplingDefaults folder = of_folder({{"temperature", std::string("0.5 or so")},
                                             {"typical_p", 1.0},
                                             {"num_beams", int64_t{4}},
                                             {"bad_words_ids.0", std::vector<double>{7}},
                                             {"suppress_tokens", std::vector<double>{}}});
  EXPECT_THAT(folder.warnings,
              ElementsAre(HasSubstr("temperature"), HasSubstr("num_beams"), HasSubstr("bad_words_ids")));
}

TEST(SuppressedTokens, AreBannedUnlessTheRequestBiasesThem) {
  for (const char* key : {"generation.suppress_tokens", "tokenizer.ggml.suppress_tokens"}) {
    Metadata metadata;
    metadata.set(key, std::vector<double>{3, 5, 3, -1, 10, 1e300});
    std::vector<LogitBias> biases{{5, 2}};
    add_suppressed_tokens(metadata, 10, biases);
    EXPECT_THAT(biases, ElementsAre(testing::FieldsAre(5, 2), testing::FieldsAre(3, -INFINITY)));
    EXPECT_THAT(read_sampling_defaults(metadata).warnings, ElementsAre());
    metadata.set(key, std::vector<double>(kMostLogitBiases + 1));
    EXPECT_THAT(read_sampling_defaults(metadata).warnings, ElementsAre(HasSubstr("suppress_tokens")));
  }
}

}  // namespace
}  // namespace plimsoll
