#include "kernels/matmul_transposed.h"

#include <algorithm>

#include "base/errors.h"
#include "kernels/decode.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_transposed.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

template <class Stored>
void widen(const WeightView& row, float* out) {
  const hn::Rebind<Stored, hn::ScalableTag<float>> narrow;
  const hn::Repartition<uint8_t, decltype(narrow)> bytes;
  const auto* stored = reinterpret_cast<const uint8_t*>(row.data);
  for (size_t i = 0; i < row.columns; i += kLanes) {
    hn::Store(hn::PromoteTo(kF32, hn::BitCast(narrow, hn::LoadU(bytes, stored + i * sizeof(Stored)))), kF32, out + i);
  }
}

// Colibri's and MLX's types, where each group is a whole number of vector pairs.
void scale_codes(const WeightView& row, float* out) {
  const hn::Rebind<int8_t, hn::ScalableTag<float>> bytes;
  const auto* codes = reinterpret_cast<const int8_t*>(row.data);
  const bool affine = is_affine(row.type);
  const Words byte_mask = hn::Set(kI32, affine ? 255 : -1), nibble_zero = hn::Set(kI32, affine ? 0 : 8);
  for (uint32_t first = 0, index = 0; first < row.columns; first += row.group_columns, ++index) {
    const Group group = decode_group(row, index);
    const auto scaled = [&](Words code) HWY_ATTR {
      return hn::Add(hn::Mul(hn::ConvertTo(kF32, code), hn::Set(kF32, group.scale)), hn::Set(kF32, group.minimum));
    };
    const auto from_nibble = [&](Words code)
                                 HWY_ATTR { return scaled(hn::Sub(hn::And(code, hn::Set(kI32, 15)), nibble_zero)); };
    const size_t end = std::min<size_t>(row.columns, first + row.group_columns);
    if (info(row.type).block_bytes == 32) {
      for (size_t i = first; i < end; i += kLanes)
        hn::Store(scaled(hn::And(hn::PromoteTo(kI32, hn::LoadU(bytes, codes + i)), byte_mask)), kF32, out + i);
      continue;
    }
    for (size_t i = first; i < end; i += 2 * kLanes) {
      const Words pairs = hn::PromoteTo(kI32, hn::LoadU(bytes, codes + i / 2));
      hn::StoreInterleaved2(from_nibble(pairs), from_nibble(hn::ShiftRight<4>(pairs)), kF32, out + i);
    }
  }
}

// Checkpoints and Colibri always come this way. Of GGUFs only early ones do, so their types take the plain decoder.
void decode(const WeightView& row, float* out) {
  if (row.type == WeightType::F32) return hwy::CopyBytes(row.data, out, row.columns * sizeof(float));
  if (row.type == WeightType::F16) return widen<hwy::float16_t>(row, out);
  if (row.type == WeightType::BF16) return widen<hwy::bfloat16_t>(row, out);
  const bool float_scales = has_separate_scales(row.type) && row.type != WeightType::MXFP4_SPLIT;
  if (float_scales && row.group_columns % (2 * kLanes) == 0) return scale_codes(row, out);
  decode_row(row, 0, out);
}

template <uint32_t kRows>
void add_rows(const WeightView& weights, uint32_t first, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_ALIGN float decoded[kRows][kTransposedMostColumns];
  for (uint32_t row = 0; row < kRows; ++row) decode(weights.band(first + row, 1), decoded[row]);
  for (uint32_t token = 0; token < inputs.count; ++token, out += out_stride) {
    const float* input = reinterpret_cast<const float*>(inputs.row(token)) + first;
    Floats factors[kRows];
    PLIMSOLL_UNROLL
    for (size_t row = 0; row < kRows; ++row) factors[row] = hn::Set(kF32, input[row]);
    for (size_t column = 0; column < weights.columns; column += kLanes) {
      Floats sum = first == 0 ? hn::Zero(kF32) : hn::LoadU(kF32, out + column);
      PLIMSOLL_UNROLL
      for (size_t row = 0; row < kRows; ++row)
        sum = hn::MulAdd(factors[row], hn::Load(kF32, decoded[row] + column), sum);
      hn::StoreU(sum, kF32, out + column);
    }
  }
}

}  // namespace

void matmul_transposed_simd(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  constexpr uint32_t kRowsAtOnce = 8;
  uint32_t row = 0;
  for (; row + kRowsAtOnce <= weights.rows; row += kRowsAtOnce) {
    add_rows<kRowsAtOnce>(weights, row, inputs, out, out_stride);
  }
  for (; row < weights.rows; ++row) add_rows<1>(weights, row, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(matmul_transposed_simd);

void matmul_transposed(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  CHECK(weights.columns <= kTransposedMostColumns);
  HWY_DYNAMIC_DISPATCH(matmul_transposed_simd)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll
#endif
