#include "kernels/decode.h"

#include <hwy/base.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/codebooks.h"

namespace plimsoll {
namespace {

template <class T>
T load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

float f16(const uint8_t* bytes) { return hwy::F32FromF16(hwy::float16_t::FromBits(load<uint16_t>(bytes))); }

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

// Value i of the 2-bit fields of Q2_K and Q3_K.
int two_bits(const uint8_t* fields, int i) { return fields[i / 128 * 32 + i % 32] >> (i % 128 / 32 * 2) & 3; }

int nibble(const uint8_t* bytes, int i) { return bytes[i / 2] >> (i % 2 * 4) & 15; }

void decode_q2_k(const uint8_t* block, float* out) {
  const float scale = f16(block + 80), minimum = f16(block + 82);
  for (int i = 0; i < 256; ++i) {
    const int group = block[i / 16];
    out[i] =
        scale * static_cast<float>((group & 15) * two_bits(block + 16, i)) - minimum * static_cast<float>(group >> 4);
  }
}

void decode_q3_k(const uint8_t* block, float* out) {
  const float scale = f16(block + 108);
  for (int i = 0; i < 256; ++i) {
    const int g = i / 16;
    const int group_scale = (block[96 + g % 8] >> (g / 8 * 4) & 15) | (block[104 + g % 4] >> (g / 4 * 2) & 3) << 4;
    const int code = two_bits(block + 32, i) | (block[i % 32] >> (i / 32) & 1) << 2;
    out[i] = scale * static_cast<float>((group_scale - 32) * (code - 4));
  }
}

// The IQ1 types shift each run of eight values up or down by an eighth.
void decode_iq1_run(int entry, bool down, float scale, int group_scale, float* out) {
  for (size_t i = 0; i < 8; ++i) {
    const int eighths = 8 * kIq1Codebook.value(static_cast<size_t>(entry), i) + (down ? -1 : 1);
    out[i] = scale / 8 * static_cast<float>((2 * group_scale + 1) * eighths);
  }
}

void decode_iq1_s(const uint8_t* block, float* out) {
  for (int run = 0; run < 32; ++run) {
    const int group = load<uint16_t>(block + 34 + run / 4 * 2);
    const int entry = block[2 + run] | (group >> (run % 4 * 3) & 7) << 8;
    decode_iq1_run(entry, (group >> 15) != 0, f16(block), group >> 12 & 7, out + 8 * run);
  }
}

void decode_iq1_m(const uint8_t* block, float* out) {
  uint8_t scale[2];
  for (int i = 0; i < 2; ++i) scale[i] = static_cast<uint8_t>(block[49 + 4 * i] >> 4 | (block[51 + 4 * i] & 0xF0));
  for (int run = 0; run < 32; ++run) {
    const int high = nibble(block + 32, run);
    const int group_scale = load<uint16_t>(block + 48 + run / 8 * 2) >> (run % 8 / 2 * 3) & 7;
    decode_iq1_run(block[run] | (high & 7) << 8, high >= 8, f16(scale), group_scale, out + 8 * run);
  }
}

// Seven stored signs, and an eighth that makes the number of minus signs even.
uint32_t even_signs(uint32_t bits) { return (bits & 127) | (std::popcount(bits & 127) & 1U) << 7; }

template <class Book>
void decode_signed_entry(const Book& book, uint32_t entry, uint32_t signs, float scale, uint32_t group_scale,
                         float* out) {
  for (size_t i = 0; i < Book::kValues; ++i) {
    const float size = scale * static_cast<float>(2 * group_scale + 1) * static_cast<float>(book.value(entry, i));
    out[i] = (signs >> i & 1) != 0 ? -size : size;
  }
}

void decode_iq2_xxs(const uint8_t* block, float* out) {
  for (int run = 0; run < 32; ++run) {
    const uint8_t* group = block + 2 + run / 4 * 8;
    const auto rest = load<uint32_t>(group + 4);
    decode_signed_entry(kIq2XxsCodebook, group[run % 4], even_signs(rest >> (run % 4 * 7)), f16(block) / 8, rest >> 28,
                        out + 8 * run);
  }
}

void decode_iq2_xs(const uint8_t* block, float* out) {
  for (int run = 0; run < 32; ++run) {
    const uint32_t code = load<uint16_t>(block + 2 + 2 * run);
    decode_signed_entry(kIq2XsCodebook, code & 511, even_signs(code >> 9), f16(block) / 8, nibble(block + 66, run / 2),
                        out + 8 * run);
  }
}

void decode_iq2_s(const uint8_t* block, float* out) {
  for (int run = 0; run < 32; ++run) {
    const uint32_t entry = block[2 + run] | (block[66 + run / 4] >> (run % 4 * 2) & 3) << 8;
    decode_signed_entry(kIq2SCodebook, entry, block[34 + run], f16(block) / 8, nibble(block + 74, run / 2),
                        out + 8 * run);
  }
}

void decode_iq3_xxs(const uint8_t* block, float* out) {
  for (int run = 0; run < 64; ++run) {
    const auto group = load<uint32_t>(block + 66 + run / 8 * 4);
    const uint32_t signs = even_signs(group >> (run % 8 / 2 * 7)) >> (run % 2 * 4);
    decode_signed_entry(kIq3XxsCodebook, block[2 + run], signs, f16(block) / 4, group >> 28, out + 4 * run);
  }
}

void decode_iq3_s(const uint8_t* block, float* out) {
  for (int run = 0; run < 64; ++run) {
    const uint32_t entry = block[2 + run] | (block[66 + run / 8] >> (run % 8) & 1) << 8;
    decode_signed_entry(kIq3SCodebook, entry, nibble(block + 74, run), f16(block), nibble(block + 106, run / 8),
                        out + 4 * run);
  }
}

// 16 bytes that each hold values j and j + 16, as places in a table.
void decode_table_nibbles(const std::array<int8_t, 16>& table, const uint8_t* nibbles, float scale, float* out) {
  for (int i = 0; i < 32; ++i) out[i] = scale * static_cast<float>(table[nibbles[i % 16] >> (i / 16 * 4) & 15]);
}

void decode_iq4_nl(const uint8_t* block, float* out) { decode_table_nibbles(kIq4Values, block + 2, f16(block), out); }

void decode_iq4_xs(const uint8_t* block, float* out) {
  for (int g = 0; g < 8; ++g) {
    const int group_scale = nibble(block + 4, g) | (load<uint16_t>(block + 2) >> (2 * g) & 3) << 4;
    decode_table_nibbles(kIq4Values, block + 8 + 16 * g, f16(block) * static_cast<float>(group_scale - 32),
                         out + 32 * g);
  }
}

void decode_mxfp4(const uint8_t* block, float* out) {
  decode_table_nibbles(kFp4Values, block + 1, std::ldexp(1.0F, block[0] - 128), out);
}

void decode_q2_0(const uint8_t* block, float* out) {
  for (int i = 0; i < 64; ++i) out[i] = static_cast<float>((block[2 + i / 4] >> (2 * (i % 4)) & 3) - 1) * f16(block);
}

// A scale is an E4M3 number without its sign, whose NaN counts as 0.
void decode_nvfp4(const uint8_t* block, float* out) {
  for (int i = 0; i < 64; ++i) {
    const int code = block[i / 16], exponent = code >> 3 & 15, mantissa = code & 7;
    const float scale = std::ldexp(static_cast<float>(mantissa + (exponent > 0 ? 8 : 0)), std::max(exponent, 1) - 11);
    const int pair = block[4 + i / 16 * 8 + i % 8];
    out[i] = static_cast<float>(kFp4Values[i % 16 < 8 ? pair & 15 : pair >> 4]) * (code == 0x7F ? 0 : scale);
  }
}

void decode_split_mxfp4(const WeightView& row, float* out) {
  const auto* codes = reinterpret_cast<const uint8_t*>(row.data);
  for (uint32_t i = 0; i < row.columns; ++i) {
    const float value = kFp4Values[nibble(codes, static_cast<int>(i))];
    out[i] = std::ldexp(value, static_cast<int>(row.scales[i / 32]) - 128);
  }
}

void decode_with_separate_scales(const WeightView& row, float* out) {
  const auto* codes = reinterpret_cast<const uint8_t*>(row.data);
  const auto* scales = reinterpret_cast<const uint8_t*>(row.scales);
  for (uint32_t first = 0; first < row.columns; first += row.group_columns, scales += sizeof(float)) {
    const auto scale = load<float>(scales);
    for (uint32_t i = first; i < std::min(row.columns, first + row.group_columns); ++i) {
      const int code =
          row.type == WeightType::INT8_ROW ? static_cast<int8_t>(codes[i]) : nibble(codes, static_cast<int>(i)) - 8;
      out[i] = scale * static_cast<float>(code);
    }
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
    case WeightType::Q2_K:
      return decode_q2_k;
    case WeightType::Q3_K:
      return decode_q3_k;
    case WeightType::IQ1_S:
      return decode_iq1_s;
    case WeightType::IQ1_M:
      return decode_iq1_m;
    case WeightType::IQ2_XXS:
      return decode_iq2_xxs;
    case WeightType::IQ2_XS:
      return decode_iq2_xs;
    case WeightType::IQ2_S:
      return decode_iq2_s;
    case WeightType::IQ3_XXS:
      return decode_iq3_xxs;
    case WeightType::IQ3_S:
      return decode_iq3_s;
    case WeightType::IQ4_NL:
      return decode_iq4_nl;
    case WeightType::IQ4_XS:
      return decode_iq4_xs;
    case WeightType::MXFP4:
      return decode_mxfp4;
    case WeightType::Q2_0:
      return decode_q2_0;
    case WeightType::NVFP4:
      return decode_nvfp4;
    case WeightType::INT8_ROW:
    case WeightType::INT4_ROW:
    case WeightType::INT4_GROUPED:
    case WeightType::MXFP4_SPLIT:
    case WeightType::AFFINE4_F16:
    case WeightType::AFFINE4_BF16:
    case WeightType::AFFINE4_F32:
    case WeightType::AFFINE8_F16:
    case WeightType::AFFINE8_BF16:
    case WeightType::AFFINE8_F32:
      break;
  }
  return nullptr;
}

void decode_affine(const WeightView& row, float* out) {
  const auto* codes = reinterpret_cast<const uint8_t*>(row.data);
  const bool whole_bytes = info(row.type).block_bytes == 32;
  for (uint32_t first = 0; first < row.columns; first += row.group_columns) {
    const auto [scale, minimum] = decode_group(row, first / row.group_columns);
    for (uint32_t i = first; i < first + row.group_columns; ++i) {
      out[i] = scale * static_cast<float>(whole_bytes ? codes[i] : nibble(codes, static_cast<int>(i))) + minimum;
    }
  }
}

}  // namespace

Group decode_group(const WeightView& row, uint32_t index) {
  const BlockDecoder decode = decoder_of(scale_type(row.type));
  const size_t offset = size_t{index} * info(row.type).scale_bytes;
  Group group;
  decode(reinterpret_cast<const uint8_t*>(row.scales + offset), &group.scale);
  if (is_affine(row.type)) decode(reinterpret_cast<const uint8_t*>(row.minimums + offset), &group.minimum);
  return group;
}

void decode_row(const WeightView& weights, uint32_t row, float* out) {
  if (weights.type == WeightType::MXFP4_SPLIT) return decode_split_mxfp4(weights.band(row, 1), out);
  if (is_affine(weights.type)) return decode_affine(weights.band(row, 1), out);
  if (has_separate_scales(weights.type)) return decode_with_separate_scales(weights.band(row, 1), out);
  const WeightTypeInfo& type = info(weights.type);
  const BlockDecoder decode = decoder_of(weights.type);
  const auto* block = reinterpret_cast<const uint8_t*>(weights.band(row, 1).data);
  for (uint32_t i = 0; i < weights.columns; i += type.block_values, block += type.block_bytes) decode(block, out + i);
}

}  // namespace plimsoll
