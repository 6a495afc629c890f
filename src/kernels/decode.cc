#include "kernels/decode.h"

#include <hwy/base.h>

#include <bit>
#include <cstring>

namespace plimsoll {
namespace {

template <class T>
T load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

float f16(const uint8_t* bytes) { return hwy::F32FromF16Mem(bytes); }

void decode_q8_0(const uint8_t* block, float* out) {
  const float scale = f16(block);
  for (int i = 0; i < 32; ++i) out[i] = scale * static_cast<float>(static_cast<int8_t>(block[2 + i]));
}

template <int kBits, bool kHasMinimum>
void decode_nibbles(const uint8_t* block, float* out) {
  const float scale = f16(block), minimum = kHasMinimum ? f16(block + 2) : 0;
  const uint8_t* rest = block + (kHasMinimum ? 4 : 2);
  const uint32_t fifth_bits = kBits == 5 ? load<uint32_t>(rest) : 0;
  const uint8_t* nibbles = rest + (kBits == 5 ? 4 : 0);
  for (int i = 0; i < 32; ++i) {
    const int code = (nibbles[i % 16] >> (i / 16 * 4) & 15) | static_cast<int>(fifth_bits >> i & 1) << 4;
    out[i] = scale * static_cast<float>(kHasMinimum ? code : code - (1 << (kBits - 1))) + minimum;
  }
}

template <int kBits>
void decode_q4_k_or_q5_k(const uint8_t* block, float* out) {
  const uint8_t *packed = block + 4, *fifth_bits = block + 16, *nibbles = block + (kBits == 5 ? 48 : 16);
  for (int g = 0; g < 8; ++g) {
    const int group_scale = g < 4 ? packed[g] & 63 : (packed[g + 4] & 15) | (packed[g - 4] >> 6) << 4;
    const int group_minimum = g < 4 ? packed[g + 4] & 63 : (packed[g + 4] >> 4) | (packed[g] >> 6) << 4;
    const float scale = f16(block) * static_cast<float>(group_scale);
    const float minimum = f16(block + 2) * static_cast<float>(group_minimum);
    for (int i = 0; i < 32; ++i) {
      const int code = (nibbles[g / 2 * 32 + i] >> (g % 2 * 4) & 15) | (kBits == 5 ? (fifth_bits[i] >> g & 1) << 4 : 0);
      out[32 * g + i] = scale * static_cast<float>(code) - minimum;
    }
  }
}

void decode_q6_k(const uint8_t* block, float* out) {
  const float scale = f16(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int half = i / 128, quarter = i % 128 / 32;
    const int low = block[64 * half + i % 64] >> (quarter / 2 * 4) & 15;
    const int high = block[128 + 32 * half + i % 32] >> (2 * quarter) & 3;
    const auto group_scale = static_cast<int8_t>(block[192 + i / 16]);
    out[i] = scale * static_cast<float>(group_scale) * static_cast<float>((low | high << 4) - 32);
  }
}

using BlockDecoder = void (*)(const uint8_t* block, float* out);

BlockDecoder decoder_of(WeightType type) {
  switch (type) {
    case WeightType::F32:
      return [](const uint8_t* block, float* out) { *out = load<float>(block); };
    case WeightType::F16:
      return [](const uint8_t* block, float* out) { *out = f16(block); };
    case WeightType::BF16:
      return
          [](const uint8_t* block, float* out) { *out = std::bit_cast<float>(uint32_t{load<uint16_t>(block)} << 16); };
    case WeightType::Q8_0:
      return decode_q8_0;
    case WeightType::Q4_0:
      return decode_nibbles<4, false>;
    case WeightType::Q4_1:
      return decode_nibbles<4, true>;
    case WeightType::Q5_0:
      return decode_nibbles<5, false>;
    case WeightType::Q5_1:
      return decode_nibbles<5, true>;
    case WeightType::Q4_K:
      return decode_q4_k_or_q5_k<4>;
    case WeightType::Q5_K:
      return decode_q4_k_or_q5_k<5>;
    case WeightType::Q6_K:
      return decode_q6_k;
  }
  return nullptr;
}

}  // namespace

void decode_row(const WeightView& weights, uint32_t row, float* out) {
  const WeightTypeInfo& type = info(weights.type);
  const BlockDecoder decode = decoder_of(weights.type);
  const auto* block = reinterpret_cast<const uint8_t*>(weights.band(row, 1).data);
  for (uint32_t i = 0; i < weights.columns; i += type.block_values, block += type.block_bytes) decode(block, out + i);
}

}  // namespace plimsoll
