#include "kernels/tanh.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "support/instruction_sets.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

double slow_gelu(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

TEST(Tanh, GegluAndTheCapMatchTheirDefinitionsAtAnyLength) {
  std::mt19937 random(1);
  for (uint32_t count = 1; count < 40; ++count) {
    std::vector<float> values = random_floats(random, count + 1);
    for (float& value : values) value *= 3;
    const std::vector<float> up = random_floats(random, count);
    on_each_instruction_set([&] {
      std::vector<float> gated = values, capped = values;
      geglu(gated.data(), up.data(), count);
      soft_cap(capped.data(), count, 2);
      for (size_t i = 0; i < count; ++i) {
        ASSERT_NEAR(gated[i], slow_gelu(values[i]) * up[i], 1e-5);
        ASSERT_NEAR(capped[i], 2 * std::tanh(values[i] / 2.0), 1e-6);
      }
      ASSERT_EQ(gated.back(), values.back()) << "nothing is written past the results";
      ASSERT_EQ(capped.back(), values.back());
    });
  }
}

TEST(Tanh, LargeValuesSaturateAndNanStays) {
  const std::vector<float> values{-1e15F, -100, 100, 1e15F, NAN}, ones(5, 1);
  on_each_instruction_set([&] {
    std::vector<float> gated = values, capped = values;
    geglu(gated.data(), ones.data(), 5);
    soft_cap(capped.data(), 5, 2);
    for (size_t i = 0; i < 4; ++i) {
      EXPECT_NEAR(gated[i], slow_gelu(values[i]), 1e-6) << values[i];
      EXPECT_FLOAT_EQ(capped[i], std::copysign(2.0F, values[i]));
    }
    EXPECT_TRUE(std::isnan(gated[4]) && std::isnan(capped[4]));
  });
}

}  // namespace
}  // namespace plimsoll
