#include "kernels/recurrence.h"

#include <gtest/gtest.h>

#include "support/instruction_sets.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

constexpr uint32_t kRows = 40;

std::vector<float> convolved(std::vector<float> values, const std::vector<float>& taps, uint32_t channels,
                             uint32_t chunk, bool silu) {
  const auto tap_count = static_cast<uint32_t>(taps.size() / channels);
  std::vector<float> history(size_t{tap_count - 1} * channels);
  for (uint32_t row = 0; row < kRows; row += chunk) {
    convolve({taps.data(), tap_count, channels, history.data(), silu}, &values[size_t{row} * channels], channels,
             std::min(chunk, kRows - row));
  }
  return values;
}

TEST(Convolution, MatchesItsDefinitionInAnyChunks) {
  constexpr uint32_t kChannels = 48;
  std::mt19937 random(1);
  for (const size_t count : {1, 2, 4, 8}) {
    const auto values = random_floats(random, size_t{kRows} * kChannels),
               taps = random_floats(random, count * kChannels);
    const bool silu = count > 2;
    on_each_instruction_set([&] {
      const std::vector<float> whole = convolved(values, taps, kChannels, kRows, silu);
      for (size_t at = 0; at < values.size(); ++at) {
        double sum = 0;
        for (size_t back = 0; back < count && back * kChannels <= at; ++back) {
          sum += double{values[at - back * kChannels]} * taps[at % kChannels * count + count - 1 - back];
        }
        ASSERT_NEAR(whole[at], silu ? sum / (1 + std::exp(-sum)) : sum, 1e-5) << count << " taps, at " << at;
      }
      for (const uint32_t chunk : {1, 3}) EXPECT_EQ(convolved(values, taps, kChannels, chunk, silu), whole);
    });
  }
}

struct DeltaCase {
  DeltaCase(std::mt19937& random, size_t head_size) : size(head_size), inputs(random_floats(random, kRows * 3 * size)) {
    for (float& input : inputs) input /= std::sqrt(static_cast<float>(size));
    std::uniform_real_distribution<float> share(0, 1);
    for (uint32_t row = 0; row < kRows; ++row) {
      decays.push_back(1 - share(random) / 8);
      strengths.push_back(share(random));
    }
  }

  std::vector<float> run(uint32_t chunk) const {
    std::vector<float> state(size * size), out(kRows * size);
    for (uint32_t row = 0; row < kRows; row += chunk) {
      const float* first = &inputs[3 * size * row];
      apply_delta_rule(state.data(), static_cast<uint32_t>(size),
                       {first, first + size, first + 2 * size, 3 * size, &decays[row], &strengths[row], 1,
                        &out[row * size], size, std::min(chunk, kRows - row)});
    }
    return out;
  }

  std::vector<double> run_slowly() const {
    std::vector<double> out(kRows * size);
    for (size_t column = 0; column < size; ++column) {
      std::vector<double> state(size);
      for (size_t row = 0; row < kRows; ++row) {
        const float *query = &inputs[3 * size * row], *key = query + size;
        double error = key[size + column];
        for (size_t i = 0; i < size; ++i) error -= (state[i] *= decays[row]) * key[i];
        for (size_t i = 0; i < size; ++i)
          out[row * size + column] += (state[i] += strengths[row] * key[i] * error) * query[i];
      }
    }
    return out;
  }

  size_t size;
  std::vector<float> inputs, decays, strengths;
};

TEST(DeltaRule, MatchesItsDefinitionInAnyChunks) {
  std::mt19937 random(1);
  for (const size_t size : {32, 96, 128}) {
    const DeltaCase test(random, size);
    const std::vector<double> expected = test.run_slowly();
    on_each_instruction_set([&] {
      const std::vector<float> whole = test.run(kRows);
      for (size_t at = 0; at < whole.size(); ++at) ASSERT_NEAR(whole[at], expected[at], 1e-6) << size << ", at " << at;
      for (const uint32_t chunk : {1, 7}) EXPECT_EQ(test.run(chunk), whole);
    });
  }
}

}  // namespace
}  // namespace plimsoll
