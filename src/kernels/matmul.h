// Weights times activations, with one arithmetic per weight type whatever the number of rows.
//
// Float weights meet float activations. Quantised weights meet activations rounded to int8 in blocks of 256 if the
// weights' are that long, and else of 32; each block's sum is an exact integer, and the blocks are added in order. No
// result depends on which other rows or tokens are computed with it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/weight_type.h"

namespace plimsoll {

// A weight is a view, whether it is resident or streamed. Its pointers need no alignment.
struct WeightView {
  const std::byte* data = nullptr;
  WeightType type = WeightType::F32;
  uint32_t rows = 0;
  uint32_t columns = 0;
  // Only if has_separate_scales(type); as in StoredMatrix.
  const std::byte* scales = nullptr;
  uint32_t group_columns = 0;
  const std::byte* minimums = nullptr;

  WeightView band(uint32_t first_row, uint32_t row_count) const {
    WeightView part = *this;
    part.rows = row_count;
    part.data += first_row * row_bytes(type, columns);
    part.scales += first_row * row_scale_bytes(type, columns, group_columns);
    if (is_affine(type)) part.minimums += part.scales - scales;
    return part;
  }
};

enum class InputFormat : uint8_t { kFloat, kScalePer32, kScalePer256 };

constexpr InputFormat input_format(WeightType type) {
  const uint32_t block = info(type).block_values;
  return block == 1 ? InputFormat::kFloat : block < 256 ? InputFormat::kScalePer32 : InputFormat::kScalePer256;
}

// 256 quantised activations.
struct InputBlock {
  static constexpr uint32_t kValues = 256;

  int8_t codes[kValues];
  int16_t sums[kValues / 16];  // of each 16 codes, for the weights' zero points and minimums
  float scales[kValues / 32];  // kScalePer256 uses only the first
};

// A block whose values are all smaller becomes zeros, since the inverse of its scale could overflow.
inline constexpr float kSmallestQuantizedInput = 1e-30F;

// A last block that `count` does not fill is padded with zeros.
void quantize_input(const float* values, uint32_t count, InputFormat format, InputBlock* out);

// One input per token, in the format that the weights ask for: floats or InputBlocks.
struct InputRows {
  const std::byte* data = nullptr;
  size_t stride_bytes = 0;
  uint32_t count = 0;
  const uint32_t* picks = nullptr;  // if set, token t is row picks[t]

  const std::byte* row(uint32_t token) const { return data + stride_bytes * (picks ? picks[token] : token); }
  InputRows slice(uint32_t first, uint32_t length) const {
    return picks ? InputRows{data, stride_bytes, length, picks + first} : InputRows{row(first), stride_bytes, length};
  }
};

// Work is best split at multiples of this many weight rows.
inline constexpr uint32_t kMatmulBandRows = 32;
// The most tokens in one call: few enough for their inputs to stay in the second-level cache.
inline constexpr uint32_t kMatmulMostTokens = 128;

// out[token * out_stride + row] = weights[row] · inputs[token]
void matmul(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride);

}  // namespace plimsoll
