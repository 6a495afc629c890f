#include "kernels/activations.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/instruction_sets.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

TEST(ClampedSwiglu, MatchesItsDefinitionInBothLayoutsAtAnyLength) {
  constexpr Clamp kClamp{1, 1.702F};  // a third of the values meet this limit
  std::mt19937 random(1);
  for (uint32_t count = 1; count < 40; ++count) {
    const std::vector<float> pairs = random_floats(random, size_t{2} * count);
    on_each_instruction_set([&] {
      std::vector<float> gate, up, in_place = pairs;
      for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? gate : up).push_back(pairs[i]);
      clamped_swiglu(gate.data(), up.data(), count, kClamp);
      clamped_swiglu_of_pairs(in_place.data(), count, kClamp, in_place.data());
      for (size_t i = 0; i < count; ++i) {
        const double g = std::min(pairs[2 * i], 1.0F), u = std::clamp(pairs[2 * i + 1], -1.0F, 1.0F);
        ASSERT_NEAR(gate[i], g / (1 + std::exp(-1.702 * g)) * (u + 1), 1e-6);
        ASSERT_EQ(in_place[i], gate[i]);
        ASSERT_EQ(in_place[count + i], pairs[count + i]) << "nothing is written past the results";
      }
    });
  }
}

TEST(SigmoidGate, StaysFiniteAtAnyGate) {
  const std::vector<float> values(5, 2), gates{-1e30F, -100, 0, 100, 1e30F};
  on_each_instruction_set([&] {
    std::vector<float> out(5);
    gate_by_sigmoid(values.data(), gates.data(), 5, out.data());
    for (size_t i = 0; i < 5; ++i) EXPECT_NEAR(out[i], 2 / (1 + std::exp(-double{gates[i]})), 1e-6) << gates[i];
  });
}

}  // namespace
}  // namespace plimsoll
