#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plimsoll {

// The weight types that the kernels multiply.
enum class WeightType : uint8_t { F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K };

struct WeightTypeInfo {
  WeightType type;
  std::string_view name;
  uint32_t gguf_code;
  uint32_t block_values;
  uint32_t block_bytes;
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
});

constexpr const WeightTypeInfo& info(WeightType type) { return kWeightTypes[static_cast<size_t>(type)]; }

constexpr uint64_t row_bytes(WeightType type, uint32_t columns) {
  return uint64_t{columns} / info(type).block_values * info(type).block_bytes;
}

}  // namespace plimsoll
