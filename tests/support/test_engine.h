// Engines on the tiny models that tools/tiny_models.py writes.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>

#include "plimsoll/engine.h"

namespace plimsoll {

// The value, or an exception with the error, which fails the test.
template <class T>
T must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

inline void must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error().message);
}

inline Model tiny_model(const std::string& name) { return must(Model::open(PLIMSOLL_TEST_MODELS "/" + name)); }

inline Options roomy_options() { return {.memory = MiB(512), .context = 1024, .threads = 1}; }

// Parsing a tiny model's headers takes more than its weights, so without a reserve that covers it none would stream.
inline constexpr Bytes kHeapForParsing = MiB(8);

// The least memory that runs, and `extra` more.
inline Options tight(const Model& model, Options options, Bytes extra = {}) {
  options.memory = must(make_plan(model, options)).min_memory + extra;
  return options;
}

// The same, but no dense weight ever streams.
inline Options tight_beside_dense(const Model& model, Options options, Bytes extra = {}) {
  options.memory = must(make_plan(model, options)).full_dense_memory + extra;
  return options;
}

inline std::vector<Token> random_tokens(uint32_t seed, size_t count) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 256);
  return tokens;
}

// The logits after every token, one after another.
inline std::vector<float> all_logits(Engine& engine, std::span<const Token> tokens) {
  std::vector<float> all;
  Sequence sequence = engine.new_sequence();
  const Feed feed{sequence, tokens, static_cast<uint32_t>(tokens.size())};
  must(engine.evaluate({&feed, 1}, [&](size_t, uint32_t, std::span<const float> logits) {
    all.insert(all.end(), logits.begin(), logits.end());
  }));
  return all;
}

// Sampled, so that the reply varies and each log-probability shows a different logit.
inline Request sampled_request(std::vector<Token> prompt, uint32_t max_tokens, uint64_t seed = 1) {
  return {.prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.seed = seed}, .ignore_eos = true};
}

inline testing::AssertionResult same_bits(const Reply& a, const Reply& b) {
  if (!a.tokens.empty() && a.tokens == b.tokens && a.logprobs == b.logprobs) return testing::AssertionSuccess();
  return testing::AssertionFailure() << testing::PrintToString(a.logprobs) << " against "
                                     << testing::PrintToString(b.logprobs);
}

}  // namespace plimsoll
