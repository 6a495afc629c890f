#include "formats/stored_types.h"

#include <array>

namespace plimsoll {
namespace {

struct GgufType {
  uint32_t code;
  StoredType type;
};

constexpr auto kOtherGgufTypes = std::to_array<GgufType>({
    {9, {"Q8_1", 32, 36}},
    {15, {"Q8_K", 256, 292}},
    {24, {"I8", 1, 1}},
    {25, {"I16", 1, 2}},
    {26, {"I32", 1, 4}},
    {27, {"I64", 1, 8}},
    {28, {"F64", 1, 8}},
    {31, {"Q4_0_4_4", 32, 18}},
    {32, {"Q4_0_4_8", 32, 18}},
    {33, {"Q4_0_8_8", 32, 18}},
    {34, {"TQ1_0", 256, 54}},
    {35, {"TQ2_0", 256, 66}},
    {36, {"IQ4_NL_4_4", 32, 18}},
    {37, {"IQ4_NL_4_8", 32, 18}},
    {38, {"IQ4_NL_8_8", 32, 18}},
    {41, {"Q1_0", 128, 18}},
    {43, {"F8_E4M3", 1, 1}},
});

constexpr auto kSafetensorsTypes = std::to_array<StoredType>({
    {"BF16", 1, 2, WeightType::BF16},
    {"F16", 1, 2, WeightType::F16},
    {"F32", 1, 4, WeightType::F32},
    {"F64", 1, 8},
    {"C64", 1, 8},
    {"F8_E4M3", 1, 1},
    {"F8_E5M2", 1, 1},
    {"F8_E8M0", 1, 1},
    {"F8_E4M3FNUZ", 1, 1},
    {"F8_E5M2FNUZ", 1, 1},
    {"F6_E2M3", 4, 3},
    {"F6_E3M2", 4, 3},
    {"F4", 2, 1},
    {"BOOL", 1, 1},
    {"U8", 1, 1},
    {"I8", 1, 1},
    {"U16", 1, 2},
    {"I16", 1, 2},
    {"U32", 1, 4},
    {"I32", 1, 4},
    {"U64", 1, 8},
    {"I64", 1, 8},
});

}  // namespace

std::optional<StoredType> find_gguf_type(uint32_t code) {
  for (const WeightTypeInfo& known : kWeightTypes) {
    if (known.gguf_code == code) return StoredType{known.name, known.block_values, known.block_bytes, known.type};
  }
  for (const GgufType& other : kOtherGgufTypes) {
    if (other.code == code) return other.type;
  }
  return std::nullopt;
}

std::optional<StoredType> find_safetensors_type(std::string_view dtype) {
  for (const StoredType& type : kSafetensorsTypes) {
    if (type.name == dtype) return type;
  }
  return std::nullopt;
}

}  // namespace plimsoll
