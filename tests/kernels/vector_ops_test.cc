#include "kernels/vector_ops.h"

#include <gmock/gmock.h>

#include "support/instruction_sets.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

using testing::FloatNear;
using testing::Pointwise;

constexpr uint32_t kCount = 83;  // leaves a tail on every vector width

class VectorOps : public testing::Test {
 protected:
  std::mt19937 random_{1};
  std::vector<float> a_ = random_floats(random_, kCount), b_ = random_floats(random_, kCount);
  std::vector<float> expected_ = std::vector<float>(kCount);

  template <class Change>
  void expect_change(const Change& change) {
    on_each_instruction_set([&] {
      std::vector<float> values = a_;
      values.push_back(7);
      change(values.data());
      EXPECT_EQ(values.back(), 7);
      values.pop_back();
      EXPECT_THAT(values, Pointwise(FloatNear(1e-5F), expected_));
    });
  }
};

TEST_F(VectorOps, RmsNorm) {
  float squares = 0;
  for (const float value : a_) squares += value * value;
  for (size_t i = 0; i < kCount; ++i) expected_[i] = a_[i] * b_[i] / std::sqrt(squares / kCount + 0.25F);
  expect_change([&](float* values) { rms_norm(values, b_.data(), kCount, 0.25F, values); });
}

TEST_F(VectorOps, AddScaled) {
  for (size_t i = 0; i < kCount; ++i) expected_[i] = a_[i] + 3 * b_[i];
  expect_change([&](float* values) { add_scaled(b_.data(), 3, kCount, values); });
}

TEST_F(VectorOps, SwigluAlsoFarFromZero) {
  a_[0] = -500;
  a_[1] = 500;
  b_[1] = 1;
  for (size_t i = 0; i < kCount; ++i) expected_[i] = static_cast<float>(a_[i] / (1 + std::exp(-double{a_[i]})) * b_[i]);
  expect_change([&](float* values) { swiglu(values, b_.data(), kCount); });
}

TEST_F(VectorOps, RotatesOnlyTheLeadingPairs) {
  constexpr size_t kPairs = 12;
  std::vector<float> rotation(2 * kPairs);
  fill_rotation(std::span(b_).first(kPairs), 5, 1.5F, rotation.data());
  for (const RopeStyle style : {RopeStyle::kPairs, RopeStyle::kHalves}) {
    expected_ = a_;
    for (size_t i = 0; i < kPairs; ++i) {
      const size_t x = style == RopeStyle::kPairs ? 2 * i : i, y = style == RopeStyle::kPairs ? 2 * i + 1 : i + kPairs;
      expected_[x] = 1.5F * (a_[x] * std::cos(5 * b_[i]) - a_[y] * std::sin(5 * b_[i]));
      expected_[y] = 1.5F * (a_[x] * std::sin(5 * b_[i]) + a_[y] * std::cos(5 * b_[i]));
    }
    expect_change([&](float* values) { rotate(values, rotation.data(), kPairs, style); });
  }
}

}  // namespace
}  // namespace plimsoll
