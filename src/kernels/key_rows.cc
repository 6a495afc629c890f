#include "kernels/key_rows.h"

#include "kernels/matmul.h"
#include "kernels/vector_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/key_rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<int8_t, hn::ScalableTag<float>> kCodes;
constexpr float kLargestHalf = 65504;

void store_halves(const float* values, size_t count, std::byte* out) {
  const Floats largest = hn::Set(kF32, kLargestHalf);
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats value = hn::Clamp(hn::LoadU(kF32, values + i), hn::Neg(largest), largest);
    hn::StoreU(hn::DemoteTo(kF16, value), kF16, reinterpret_cast<hwy::float16_t*>(out) + i);
  }
}

void load_halves(const std::byte* stored, size_t count, float* out) {
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(stored);
  for (size_t i = 0; i < count; i += kLanes)
    hn::StoreU(hn::PromoteTo(kF32, hn::LoadU(kF16, halves + i)), kF32, out + i);
}

void store_codes(const float* values, uint32_t count, std::byte* out) {
  auto* scales = reinterpret_cast<hwy::float16_t*>(out + count);
  for (uint32_t at = 0; at < count; at += KeyRows::kScaleValues) {
    InputBlock block;
    quantize_input(values + at, KeyRows::kScaleValues, InputFormat::kScalePer32, &block);
    hwy::CopyBytes<KeyRows::kScaleValues>(block.codes, out + at);
    *scales++ = hwy::F16FromF32(HWY_MIN(block.scales[0], kLargestHalf));
  }
}

void load_codes(const std::byte* stored, uint32_t count, float* out) {
  const auto* codes = reinterpret_cast<const int8_t*>(stored);
  const auto* scales = reinterpret_cast<const hwy::float16_t*>(stored + count);
  for (size_t at = 0; at < count; at += KeyRows::kScaleValues) {
    const Floats scale = hn::Set(kF32, hwy::F32FromF16(*scales++));
    for (size_t i = at; i < at + KeyRows::kScaleValues; i += kLanes) {
      hn::StoreU(hn::Mul(hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::LoadU(kCodes, codes + i))), scale), kF32, out + i);
    }
  }
}

}  // namespace

void store_key_row_simd(const KeyRows& keys, std::byte* stored, const float* rotated, const float* plain) {
  if (keys.type == KvType::kF32) {
    hwy::CopyBytes(rotated, stored, keys.rotated * sizeof(float));
    hwy::CopyBytes(plain, stored + keys.rotated * sizeof(float), keys.plain * sizeof(float));
    return;
  }
  store_halves(rotated, keys.rotated, stored);
  stored += keys.rotated * sizeof(hwy::float16_t);
  keys.type == KvType::kF16 ? store_halves(plain, keys.plain, stored) : store_codes(plain, keys.plain, stored);
}

void load_key_row_simd(const KeyRows& keys, const std::byte* stored, float* out) {
  if (keys.type == KvType::kF32) return hwy::CopyBytes(stored, out, keys.width() * sizeof(float));
  if (keys.type == KvType::kF16) return load_halves(stored, keys.width(), out);
  load_halves(stored, keys.rotated, out);
  load_codes(stored + keys.rotated * sizeof(hwy::float16_t), keys.plain, out + keys.rotated);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(store_key_row_simd);
HWY_EXPORT(load_key_row_simd);

void store_key_row(const KeyRows& keys, std::byte* page, uint32_t row, const float* rotated, const float* plain) {
  HWY_DYNAMIC_DISPATCH(store_key_row_simd)(keys, keys.row_in(page, row), rotated, plain);
}

void load_key_row(const KeyRows& keys, std::byte* page, uint32_t row, float* out) {
  HWY_DYNAMIC_DISPATCH(load_key_row_simd)(keys, keys.row_in(page, row), out);
}

void rotate_key_row(const KeyRows& keys, std::byte* page, uint32_t row, const float* rotation, RopeStyle style) {
  const KeyRows rotated_part{.rotated = keys.rotated, .type = keys.type};
  float values[KeyRows::kMostWidth];
  load_key_row(rotated_part, keys.row_in(page, row), 0, values);
  rotate(values, rotation, keys.rotated / 2, style);
  store_key_row(rotated_part, keys.row_in(page, row), 0, values, values);
}

}  // namespace plimsoll
#endif
