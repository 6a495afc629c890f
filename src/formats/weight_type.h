#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace plimsoll {

// The weight types that the kernels multiply.
enum class WeightType : uint8_t {
  F32,
  F16,
  BF16,
  Q8_0,
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q4_K,
  Q5_K,
  Q6_K,
  Q2_K,
  Q3_K,
  IQ1_S,
  IQ1_M,
  IQ2_XXS,
  IQ2_XS,
  IQ2_S,
  IQ3_XXS,
  IQ3_S,
  IQ4_NL,
  IQ4_XS,
  MXFP4,
  Q2_0,
  NVFP4,
  INT8_ROW,
  INT4_ROW,
  INT4_GROUPED,
  MXFP4_SPLIT,
  // MLX's, by the bits of a code and the type of the scales.
  AFFINE4_F16,
  AFFINE4_BF16,
  AFFINE4_F32,
  AFFINE8_F16,
  AFFINE8_BF16,
  AFFINE8_F32
};

struct WeightTypeInfo {
  WeightType type;
  std::string_view name;
  std::optional<uint32_t> gguf_code;  // nothing for those with separate scales
  uint32_t block_values;
  uint32_t block_bytes;
  uint32_t scale_bytes = 0;  // of each separate scale
};

// In the order of the enum.
inline constexpr auto kWeightTypes = std::to_array<WeightTypeInfo>({
    {WeightType::F32, "F32", 0, 1, 4},
    {WeightType::F16, "F16", 1, 1, 2},
    {WeightType::BF16, "BF16", 30, 1, 2},
    {WeightType::Q8_0, "Q8_0", 8, 32, 34},
    {WeightType::Q4_0, "Q4_0", 2, 32, 18},
    {WeightType::Q4_1, "Q4_1", 3, 32, 20},
    {WeightType::Q5_0, "Q5_0", 6, 32, 22},
    {WeightType::Q5_1, "Q5_1", 7, 32, 24},
    {WeightType::Q4_K, "Q4_K", 12, 256, 144},
    {WeightType::Q5_K, "Q5_K", 13, 256, 176},
    {WeightType::Q6_K, "Q6_K", 14, 256, 210},
    {WeightType::Q2_K, "Q2_K", 10, 256, 84},
    {WeightType::Q3_K, "Q3_K", 11, 256, 110},
    {WeightType::IQ1_S, "IQ1_S", 19, 256, 50},
    {WeightType::IQ1_M, "IQ1_M", 29, 256, 56},
    {WeightType::IQ2_XXS, "IQ2_XXS", 16, 256, 66},
    {WeightType::IQ2_XS, "IQ2_XS", 17, 256, 74},
    {WeightType::IQ2_S, "IQ2_S", 22, 256, 82},
    {WeightType::IQ3_XXS, "IQ3_XXS", 18, 256, 98},
    {WeightType::IQ3_S, "IQ3_S", 21, 256, 110},
    {WeightType::IQ4_NL, "IQ4_NL", 20, 32, 18},
    {WeightType::IQ4_XS, "IQ4_XS", 23, 256, 136},
    {WeightType::MXFP4, "MXFP4", 39, 32, 17},
    {WeightType::Q2_0, "Q2_0", 42, 64, 18},
    {WeightType::NVFP4, "NVFP4", 40, 64, 36},
    {WeightType::INT8_ROW, "int8-row", std::nullopt, 32, 32, 4},
    {WeightType::INT4_ROW, "int4-row", std::nullopt, 32, 16, 4},
    {WeightType::INT4_GROUPED, "int4-grouped", std::nullopt, 32, 16, 4},
    {WeightType::MXFP4_SPLIT, "mxfp4-split", std::nullopt, 32, 16, 1},
    {WeightType::AFFINE4_F16, "affine4-f16", std::nullopt, 32, 16, 2},
    {WeightType::AFFINE4_BF16, "affine4-bf16", std::nullopt, 32, 16, 2},
    {WeightType::AFFINE4_F32, "affine4-f32", std::nullopt, 32, 16, 4},
    {WeightType::AFFINE8_F16, "affine8-f16", std::nullopt, 32, 32, 2},
    {WeightType::AFFINE8_BF16, "affine8-bf16", std::nullopt, 32, 32, 2},
    {WeightType::AFFINE8_F32, "affine8-f32", std::nullopt, 32, 32, 4},
});

constexpr const WeightTypeInfo& info(WeightType type) { return kWeightTypes[static_cast<size_t>(type)]; }

// These keep their scales in a second tensor. A row of Colibri's may end inside a block.
constexpr bool has_separate_scales(WeightType type) { return info(type).scale_bytes != 0; }

// MLX's values are scale * code + minimum. The minimums are a third tensor, of the scales' type and shape.
constexpr bool is_affine(WeightType type) { return type >= WeightType::AFFINE4_F16; }

// The float type of a type's separate scales, but for MXFP4's, which are exponents.
constexpr WeightType scale_type(WeightType type) {
  using enum WeightType;
  if (type == AFFINE4_F16 || type == AFFINE8_F16) return F16;
  return type == AFFINE4_BF16 || type == AFFINE8_BF16 ? BF16 : F32;
}

// Without separate scales.
constexpr uint64_t row_bytes(WeightType type, uint32_t columns) {
  return (uint64_t{columns} * info(type).block_bytes + info(type).block_values - 1) / info(type).block_values;
}

// There is one separate scale for each `group_columns` of a row. Zero means that there are none.
constexpr uint64_t row_scale_bytes(WeightType type, uint32_t columns, uint32_t group_columns) {
  return group_columns == 0 ? 0 : (uint64_t{columns} + group_columns - 1) / group_columns * info(type).scale_bytes;
}

}  // namespace plimsoll
