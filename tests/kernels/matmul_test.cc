#include "kernels/matmul.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "base/rounding.h"
#include "support/instruction_sets.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

// Activations in the form that a type takes, and the values that this form stands for.
struct Inputs {
  Inputs(std::vector<float> floats, WeightType type, uint32_t columns) : values(std::move(floats)) {
    const auto tokens = static_cast<uint32_t>(values.size() / columns);
    const InputFormat format = input_format(type);
    rows = {reinterpret_cast<const std::byte*>(values.data()), columns * sizeof(float), tokens};
    if (format == InputFormat::kFloat) return;
    const size_t per_row = divide_up(columns, InputBlock::kValues);
    blocks.resize(tokens * per_row);
    rows = {reinterpret_cast<const std::byte*>(blocks.data()), per_row * sizeof(InputBlock), tokens};
    for (size_t token = 0; token < tokens; ++token) {
      quantize_input(&values[token * columns], columns, format, &blocks[token * per_row]);
      for (size_t i = 0; i < columns; ++i) {
        const InputBlock& block = blocks[token * per_row + i / 256];
        const float scale = block.scales[format == InputFormat::kScalePer32 ? i % 256 / 32 : 0];
        const float rounded = scale * static_cast<float>(block.codes[i % 256]);
        EXPECT_NEAR(rounded, values[token * columns + i], 0.501 * scale);
        values[token * columns + i] = rounded;
      }
    }
  }

  std::vector<float> values;
  std::vector<InputBlock> blocks;
  InputRows rows;
};

std::vector<float> product(const WeightView& weights, const InputRows& inputs) {
  std::vector<float> out(size_t{inputs.count} * weights.rows, NAN);
  matmul(weights, inputs, out.data(), weights.rows);
  return out;
}

void expect_close_to_scalar_twin(const WeightView& weights, const Inputs& inputs) {
  const std::vector<float> out = product(weights, inputs.rows);
  std::vector<float> row(weights.columns);
  for (uint32_t r = 0; r < weights.rows; ++r) {
    decode_row(weights, r, row.data());
    for (size_t token = 0; token < inputs.rows.count; ++token) {
      double sum = 0, magnitude = 0;
      for (size_t i = 0; i < row.size(); ++i) {
        const double term = double{row[i]} * inputs.values[token * row.size() + i];
        sum += term;
        magnitude += std::abs(term);
      }
      ASSERT_NEAR(out[token * weights.rows + r], sum, 2e-6 * magnitude) << "row " << r << ", token " << token;
    }
  }
}

class EachType : public testing::TestWithParam<WeightTypeInfo> {
 protected:
  // No multiple of the kernels' own stretches, where the type allows that.
  static uint32_t awkward_columns() {
    if (is_affine(GetParam().type)) return 320;
    return has_separate_scales(GetParam().type) ? 293 : round_up(293U, GetParam().block_values);
  }
  std::mt19937 random_{1};
};

class EachGgufType : public EachType {};

TEST_P(EachGgufType, DecodesAsTheGgufPackageDoes) {
  std::ifstream file(std::string(PLIMSOLL_TEST_DATA "/weight_types/") + std::string(GetParam().name) + ".txt");
  std::string hex;
  ASSERT_TRUE(file >> hex);
  std::vector<std::byte> bytes;
  for (size_t i = 0; i < hex.size(); i += 2)
    bytes.push_back(static_cast<std::byte>(std::stoi(hex.substr(i, 2), nullptr, 16)));
  ASSERT_EQ(bytes.size(), row_bytes(GetParam().type, 512));
  std::vector<float> values(512);
  decode_row({bytes.data(), GetParam().type, 1, 512}, 0, values.data());
  for (const float value : values) {
    double expected = 0;
    ASSERT_TRUE(file >> expected);
    ASSERT_EQ(value, static_cast<float>(expected));
  }
}

TEST_P(EachType, IsCloseToItsScalarTwin) {
  const RandomWeights weights(random_, GetParam().type, 37, awkward_columns());
  on_each_instruction_set([&] {
    const Inputs inputs(random_floats(random_, size_t{15} * awkward_columns()), GetParam().type, awkward_columns());
    expect_close_to_scalar_twin(weights.view(), inputs);
  });
}

TEST_P(EachType, NarrowSumsHoldTheLargestCodes) {
  // Sets every byte that can be set without making the block's scales absurd.
  const RandomWeights block(random_, GetParam().type, 1, 256);
  std::vector<std::byte> bytes(block.view().data, block.view().data + row_bytes(GetParam().type, 256));
  WeightView weights = block.view();
  weights.data = bytes.data();
  std::vector<float> values(256);
  for (std::byte& byte : bytes) {
    const std::byte before = std::exchange(byte, std::byte{0xFF});
    decode_row(weights, 0, values.data());
    if (!std::ranges::all_of(values, [](float value) { return std::abs(value) < 1e6F; })) byte = before;
  }
  std::vector<float> extremes(512, 1);
  std::fill_n(extremes.begin(), 256, -1.0F);
  on_each_instruction_set([&] { expect_close_to_scalar_twin(weights, Inputs(extremes, GetParam().type, 256)); });
}

TEST_P(EachType, GivesTheSameBitsForAnyTokensAndBands) {
  constexpr uint32_t kRows = 70, kTokens = 23;
  const RandomWeights weights(random_, GetParam().type, kRows, awkward_columns());
  const Inputs inputs(random_floats(random_, size_t{kTokens} * awkward_columns()), GetParam().type, awkward_columns());
  on_each_instruction_set([&] {
    const std::vector<float> whole = product(weights.view(), inputs.rows);
    for (int round = 0; round < 20; ++round) {
      const auto first_row = static_cast<uint32_t>(random_() % kRows);
      const WeightView band =
          weights.view().band(first_row, 1 + static_cast<uint32_t>(random_() % (kRows - first_row)));
      std::vector<uint32_t> picks(1 + random_() % 12);
      for (uint32_t& pick : picks) pick = static_cast<uint32_t>(random_() % kTokens);
      const std::vector<float> part = product(
          band, {inputs.rows.data, inputs.rows.stride_bytes, static_cast<uint32_t>(picks.size()), picks.data()});
      for (size_t i = 0; i < part.size(); ++i) {
        ASSERT_EQ(part[i], whole[picks[i / band.rows] * kRows + first_row + i % band.rows]);
      }
    }
  });
}

std::string name_of(const testing::TestParamInfo<WeightTypeInfo>& test) {
  std::string name(test.param.name);
  std::ranges::replace(name, '-', '_');
  return name;
}

std::vector<WeightTypeInfo> gguf_types() {
  std::vector<WeightTypeInfo> types(kWeightTypes.begin(), kWeightTypes.end());
  std::erase_if(types, [](const WeightTypeInfo& type) { return !type.gguf_code; });
  return types;
}

INSTANTIATE_TEST_SUITE_P(Matmul, EachType, testing::ValuesIn(kWeightTypes), name_of);
INSTANTIATE_TEST_SUITE_P(Matmul, EachGgufType, testing::ValuesIn(gguf_types()), name_of);

TEST(ColibriWeights, DecodeSignedBytesAndLowNibblesFirst) {
  const uint8_t codes[] = {0x80, 0x7F, 0xFF, 0x09};
  const float scales[] = {2, 0.5, 10, 100};
  const auto second_row = [&](WeightType type, uint32_t columns, uint32_t group_columns) {
    std::vector<float> values(columns);
    decode_row({reinterpret_cast<const std::byte*>(codes), type, 2, columns, reinterpret_cast<const std::byte*>(scales),
                group_columns},
               1, values.data());
    return values;
  };
  EXPECT_EQ(second_row(WeightType::INT8_ROW, 2, 2), (std::vector<float>{-0.5, 4.5}));
  EXPECT_EQ(second_row(WeightType::INT4_ROW, 4, 4), (std::vector<float>{3.5, 3.5, 0.5, -4}));
  EXPECT_EQ(second_row(WeightType::INT4_GROUPED, 3, 2), (std::vector<float>{70, 70, 100}));
}

TEST(ColibriWeights, EveryGroupSizeIsCloseToTheScalarTwin) {
  std::mt19937 random(1);
  for (const uint32_t group : {16, 32, 48, 64, 96, 128, 192, 256}) {
    for (const uint32_t columns : {7, 768, 801}) {
      SCOPED_TRACE(testing::Message() << "groups of " << group << " in " << columns);
      const RandomWeights weights(random, WeightType::INT4_GROUPED, 35, columns, group);
      const Inputs inputs(random_floats(random, size_t{3} * columns), WeightType::INT4_GROUPED, columns);
      on_each_instruction_set([&] { expect_close_to_scalar_twin(weights.view(), inputs); });
    }
  }
}

TEST(MlxWeights, EveryGroupSizeIsCloseToTheScalarTwin) {
  std::mt19937 random(1);
  for (const WeightTypeInfo& type : kWeightTypes) {
    if (!is_affine(type.type)) continue;
    for (const uint32_t group : {32, 64, 128}) {
      for (const uint32_t columns : {group, 512 + group}) {
        SCOPED_TRACE(testing::Message() << type.name << " in groups of " << group << " in " << columns);
        const RandomWeights weights(random, type.type, 67, columns, group);
        const Inputs inputs(random_floats(random, size_t{3} * columns), type.type, columns);
        on_each_instruction_set([&] { expect_close_to_scalar_twin(weights.view(), inputs); });
      }
    }
  }
}

TEST(Mxfp4, TheSmallestScalesAreSubnormal) {
  const Inputs inputs(std::vector<float>(32, 127 * 0x1p40F), WeightType::MXFP4, 32);
  for (const int exponent : {0, 1, 2, 3}) {
    std::vector<std::byte> block(17, std::byte{0x11});
    block[0] = static_cast<std::byte>(exponent);
    on_each_instruction_set([&] {
      EXPECT_EQ(product({block.data(), WeightType::MXFP4, 1, 32}, inputs.rows)[0],
                std::ldexp(32 * 127.0F, 40 + exponent - 128));
    });
  }
}

}  // namespace
}  // namespace plimsoll
