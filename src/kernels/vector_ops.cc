#include "kernels/vector_ops.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/portable_math.h"
#include "kernels/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector_ops.cc"
#include <hwy/foreach_target.h>

#include "kernels/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

void rms_norm_simd(const float* values, const float* weights, uint32_t count, float epsilon, float* out) {
  const float factor = 1 / std::sqrt(dot_product(values, values, count) / static_cast<float>(count) + epsilon);
  transform(values, weights, count, out, [&](Floats value, Floats weight) HWY_ATTR {
    return hn::Mul(hn::Mul(value, hn::Set(kF32, factor)), weight);
  });
}

void add_scaled_simd(const float* values, float factor, uint32_t count, float* total) {
  transform(values, total, count, total,
            [&](Floats value, Floats sum) HWY_ATTR { return hn::MulAdd(value, hn::Set(kF32, factor), sum); });
}

void swiglu_simd(float* gate, const float* up, uint32_t count) {
  transform(gate, up, count, gate, [](Floats g, Floats u) HWY_ATTR { return hn::Mul(times_sigmoid(g, g), u); });
}

void rotate_simd(float* head, const float* rotation, uint32_t pairs, RopeStyle style) {
  constexpr hn::CappedTag<float, 4> d;
  const auto turn = [&](size_t i, auto& x, auto& y) HWY_ATTR {
    const auto cosine = hn::LoadU(d, rotation + i), sine = hn::LoadU(d, rotation + pairs + i);
    const auto turned_x = hn::NegMulAdd(y, sine, hn::Mul(x, cosine));
    y = hn::MulAdd(x, sine, hn::Mul(y, cosine));
    x = turned_x;
  };
  CHECK(pairs % 4 == 0);
  for (size_t i = 0; i < pairs; i += 4) {
    if (style == RopeStyle::kHalves) {
      auto x = hn::LoadU(d, head + i), y = hn::LoadU(d, head + pairs + i);
      turn(i, x, y);
      hn::StoreU(x, d, head + i);
      hn::StoreU(y, d, head + pairs + i);
    } else {
      hn::Vec<decltype(d)> x, y;
      hn::LoadInterleaved2(d, head + 2 * i, x, y);
      turn(i, x, y);
      hn::StoreInterleaved2(x, y, d, head + 2 * i);
    }
  }
}

void quantize_input_simd(const float* values, uint32_t count, InputFormat format, InputBlock* out) {
  const size_t length = format == InputFormat::kScalePer32 ? 32 : 256;
  const hn::Rebind<int8_t, hn::ScalableTag<float>> bytes;
  float padded[InputBlock::kValues];
  for (size_t start = 0; start < count; start += length) {
    const float* source = values + start;
    if (count - start < length) {
      std::fill(std::copy(source, values + count, padded), padded + length, 0.0F);
      source = padded;
    }
    Floats magnitudes = hn::Zero(kF32);
    for (size_t i = 0; i < length; i += kLanes) magnitudes = hn::Max(magnitudes, hn::Abs(hn::LoadU(kF32, source + i)));
    const float largest = hn::ReduceMax(kF32, magnitudes);
    const Floats factor = hn::Set(kF32, largest > kSmallestQuantizedInput ? 127 / largest : 0);

    InputBlock& block = out[start / InputBlock::kValues];
    const size_t first = start % InputBlock::kValues;
    block.scales[first / 32] = largest / 127;
    for (size_t group = 0; group < length; group += 16) {
      Words sum = hn::Zero(kI32);
      for (size_t i = group; i < group + 16; i += kLanes) {
        const Words codes = hn::NearestInt(hn::Mul(hn::LoadU(kF32, source + i), factor));
        hn::StoreU(hn::DemoteTo(bytes, codes), bytes, block.codes + first + i);
        sum = hn::Add(sum, codes);
      }
      block.sums[(first + group) / 16] = static_cast<int16_t>(hn::ReduceSum(kI32, sum));
    }
  }
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(rms_norm_simd);
HWY_EXPORT(add_scaled_simd);
HWY_EXPORT(swiglu_simd);
HWY_EXPORT(rotate_simd);
HWY_EXPORT(quantize_input_simd);

void rms_norm(const float* values, const float* weights, uint32_t count, float epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(rms_norm_simd)(values, weights, count, epsilon, out);
}

void add_scaled(const float* values, float factor, uint32_t count, float* total) {
  HWY_DYNAMIC_DISPATCH(add_scaled_simd)(values, factor, count, total);
}

void swiglu(float* gate, const float* up, uint32_t count) { HWY_DYNAMIC_DISPATCH(swiglu_simd)(gate, up, count); }

void fill_rotation(std::span<const float> frequencies, int32_t position, float magnitude, float* rotation) {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const auto [cosine, sine] = portable::turn(static_cast<float>(position) * frequencies[i]);
    rotation[i] = static_cast<float>(cosine) * magnitude;
    rotation[frequencies.size() + i] = static_cast<float>(sine) * magnitude;
  }
}

void rotate(float* head, const float* rotation, uint32_t pairs, RopeStyle style) {
  HWY_DYNAMIC_DISPATCH(rotate_simd)(head, rotation, pairs, style);
}

void quantize_input(const float* values, uint32_t count, InputFormat format, InputBlock* out) {
  HWY_DYNAMIC_DISPATCH(quantize_input_simd)(values, count, format, out);
}

}  // namespace plimsoll
#endif
