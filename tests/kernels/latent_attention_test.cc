// The kernels of latent attention against plain loops.
#include "kernels/latent_attention.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "kernels/matmul_transposed.h"
#include "kernels/vector_ops.h"
#include "support/instruction_sets.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

using testing::FloatNear;
using testing::Pointwise;

constexpr uint32_t kRows = 150;

// Random rows at positions 0, 1, 2 and so on.
struct Context {
  Context(KvType type, uint32_t rotated, uint32_t plain) : keys{kPageRows * sizeof(int32_t), rotated, plain, type} {
    for (uint32_t row = 0; row < kRows; ++row) {
      if (row % kPageRows == 0) pages.push_back(memory.emplace_back(keys.offset + keys.bytes()).data());
      position(row) = static_cast<int32_t>(row);
      const std::vector<float>& values = given.emplace_back(random_floats(random, keys.width()));
      store_key_row(keys, pages.back(), row % kPageRows, values.data(), values.data() + rotated);
    }
  }
  int32_t& position(uint32_t row) const { return page_positions(pages[row / kPageRows])[row % kPageRows]; }
  std::vector<float> stored(uint32_t row) const {
    std::vector<float> values(keys.width());
    load_key_row(keys, pages[row / kPageRows], row % kPageRows, values.data());
    return values;
  }
  double dot(uint32_t row, const float* query) const {
    const std::vector<float> key = stored(row);
    return std::inner_product(key.begin(), key.end(), query, 0.0);
  }

  std::mt19937 random{1};
  KeyRows keys;
  std::vector<std::vector<std::byte>> memory;
  std::vector<std::byte*> pages;
  std::vector<std::vector<float>> given;
};

std::vector<float> attend_slowly(const Context& context, std::vector<float> heads, const std::vector<uint32_t>& rows,
                                 float scale) {
  const KeyRows& keys = context.keys;
  for (size_t at = 0; at < heads.size(); at += keys.width()) {
    std::vector<double> sums(keys.width());
    double total = 0;
    for (const uint32_t row : rows) {
      const double weight = std::exp(scale * context.dot(row, &heads[at]));
      const std::vector<float> values = context.stored(row);
      for (size_t i = 0; i < values.size(); ++i) sums[i] += weight * values[i];
      total += weight;
    }
    for (size_t i = keys.rotated; i < keys.width(); ++i) heads[at + i] = static_cast<float>(sums[i] / total);
  }
  return heads;
}

// Each head is as wide as a row, and its plain part is replaced by its result.
void attend_in_place(const SeenRows& seen, float score_scale, std::vector<float>& heads) {
  const uint32_t width = seen.width(), count = heads.size() / width;
  attend_latent({&seen, 1}, score_scale,
                {count, heads.data(), width, width, heads.data() + seen.keys.rotated, seen.keys.plain, width});
}

class EachKeyType : public testing::TestWithParam<KvType> {
 protected:
  static float rounding() { return GetParam() == KvType::kF32 ? 0 : 3e-3F; }
};

TEST_P(EachKeyType, RowsComeBackRounded) {
  on_each_instruction_set([] {
    const Context context(GetParam(), 16, 96);
    for (uint32_t row = 0; row < kRows; ++row) {
      EXPECT_THAT(context.stored(row),
                  Pointwise(FloatNear(GetParam() == KvType::kQ8_0 ? 0.02F : rounding()), context.given[row]));
    }
  });
}

TEST_P(EachKeyType, RotatingARowTurnsOnlyItsRotatedValues) {
  for (const RopeStyle style : {RopeStyle::kPairs, RopeStyle::kHalves}) {
    const Context context(GetParam(), 16, 64);
    const std::vector<float> frequencies{1, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01}, neighbour = context.stored(6);
    std::vector<float> rotation(16), expected = context.stored(5);
    fill_rotation(frequencies, -7, 1, rotation.data());
    rotate(expected.data(), rotation.data(), 8, style);
    rotate_key_row(context.keys, context.pages[0], 5, rotation.data(), style);
    const std::vector<float> turned = context.stored(5);
    EXPECT_THAT(turned, Pointwise(FloatNear(rounding()), expected));
    EXPECT_TRUE(std::equal(turned.begin() + 16, turned.end(), expected.begin() + 16));
    EXPECT_EQ(context.stored(6), neighbour);
  }
}

TEST_P(EachKeyType, AttentionSeesTheChosenRowsThatAreNotHidden) {
  on_each_instruction_set([] {
    Context context(GetParam(), 16, 96);
    context.position(3) = kNoPosition;
    context.position(64) = 141;
    std::vector<uint32_t> all(140), some{0, 3, 63, 64};
    std::iota(all.begin(), all.end(), 0);
    for (uint32_t row = 65; row < 140; row += 4) some.push_back(row);
    for (const bool sparse : {false, true}) {
      std::vector<uint32_t> seen = sparse ? some : all;
      std::erase_if(seen, [](uint32_t row) { return row == 3 || row == 64; });
      std::vector<float> heads = random_floats(context.random, size_t{sparse ? 16U : 5U} * context.keys.width());
      const std::vector<float> expected = attend_slowly(context, heads, seen, 0.3F);
      attend_in_place({context.keys, context.pages, 140, 140, sparse ? some : std::span<const uint32_t>()}, 0.3F,
                      heads);
      EXPECT_THAT(heads, Pointwise(FloatNear(2e-5F), expected));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(LatentAttention, EachKeyType, testing::Values(KvType::kF32, KvType::kF16, KvType::kQ8_0));

TEST(LatentAttention, AHeadGivesTheSameBitsAloneAtTheWidestRow) {
  Context context(KvType::kF16, 64, KeyRows::kMostWidth - 64);
  std::vector<float> heads = random_floats(context.random, size_t{kLatentHeads} * KeyRows::kMostWidth);
  std::vector<float> last(heads.end() - KeyRows::kMostWidth, heads.end());
  attend_in_place({context.keys, context.pages, kRows, kRows}, 5, heads);
  attend_in_place({context.keys, context.pages, kRows, kRows}, 5, last);
  EXPECT_TRUE(std::equal(last.rbegin(), last.rend(), heads.rbegin()));
}

TEST(LatentAttention, IndexerScoresMatchPlainLoops) {
  on_each_instruction_set([] {
    Context context(KvType::kF16, 64, 64);
    for (const uint32_t heads : {1U, 20U, IndexerQuery::kMostHeads}) {
      const auto values = random_floats(context.random, size_t{heads} * 128),
                 weights = random_floats(context.random, heads);
      constexpr uint32_t kFirst = 57;
      std::vector<float> scores(21), expected(21);
      score_rows(context.keys, context.pages, {values.data(), weights.data(), heads}, kFirst, scores);
      for (uint32_t i = 0; i < expected.size(); ++i) {
        for (size_t head = 0; head < heads; ++head) {
          expected[i] +=
              weights[head] * static_cast<float>(std::max(0.0, context.dot(kFirst + i, &values[head * 128])));
        }
      }
      EXPECT_THAT(scores, Pointwise(FloatNear(1e-3F), expected));
    }
  });
}

void expect_transposed_product(std::mt19937& random, const WeightView& weights) {
  const std::vector<float> inputs = random_floats(random, size_t{2} * weights.rows);
  std::vector<float> expected(size_t{2} * weights.columns), decoded(weights.columns);
  for (uint32_t row = 0; row < weights.rows; ++row) {
    decode_row(weights, row, decoded.data());
    for (size_t i = 0; i < expected.size(); ++i) {
      expected[i] += inputs[i / weights.columns * weights.rows + row] * decoded[i % weights.columns];
    }
  }
  on_each_instruction_set([&] {
    std::vector<float> out(expected.size(), NAN);
    matmul_transposed(weights, {reinterpret_cast<const std::byte*>(inputs.data()), weights.rows * sizeof(float), 2},
                      out.data(), weights.columns);
    EXPECT_THAT(out, Pointwise(FloatNear(1e-5F * std::ranges::max(expected)), expected)) << info(weights.type).name;
  });
}

TEST(LatentAttention, TransposedProductMatchesDecodedRows) {
  constexpr uint32_t kWeightRows = 11, kColumns = 256;
  std::mt19937 random(1);
  for (const WeightType type :
       {WeightType::F32, WeightType::F16, WeightType::BF16, WeightType::Q8_0, WeightType::Q4_K}) {
    expect_transposed_product(random, RandomWeights(random, type, kWeightRows, kColumns).view());
  }
  std::vector<std::byte> codes(size_t{kWeightRows} * kColumns);
  for (std::byte& code : codes) code = static_cast<std::byte>(random());
  const std::vector<float> scales = random_floats(random, codes.size());
  for (const auto& [type, group] : {std::pair(WeightType::INT8_ROW, kColumns),
                                    {WeightType::INT4_ROW, kColumns},
                                    {WeightType::INT4_GROUPED, 96},
                                    {WeightType::INT4_GROUPED, 48}}) {
    expect_transposed_product(
        random, {codes.data(), type, kWeightRows, kColumns, reinterpret_cast<const std::byte*>(scales.data()), group});
  }
}

}  // namespace
}  // namespace plimsoll
