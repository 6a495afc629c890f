#include "kernels/activations.h"

#include <cmath>
#include <numbers>

#include "base/portable_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activations.cc"
#include <hwy/foreach_target.h>

#include "kernels/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

HWY_INLINE Floats clamped_product(Floats gate, Floats up, Clamp clamp) {
  const Floats limit = hn::Set(kF32, clamp.limit), g = hn::Min(gate, limit);
  const Floats u = hn::Add(hn::Clamp(up, hn::Neg(limit), limit), hn::Set(kF32, 1));
  return hn::Mul(times_sigmoid(g, hn::Mul(g, hn::Set(kF32, clamp.sharpness))), u);
}

void gate_by_sigmoid_simd(const float* values, const float* gates, uint32_t count, float* out) {
  transform(values, gates, count, out, [](Floats value, Floats gate) HWY_ATTR { return times_sigmoid(value, gate); });
}

void clamped_swiglu_simd(float* gate, const float* up, uint32_t count, Clamp clamp) {
  transform(gate, up, count, gate, [&](Floats g, Floats u) HWY_ATTR { return clamped_product(g, u, clamp); });
}

void clamped_swiglu_of_pairs_simd(const float* pairs, uint32_t count, Clamp clamp, float* out) {
  transform_pairs(pairs, count, out, [&](Floats g, Floats u) HWY_ATTR { return clamped_product(g, u, clamp); });
}

void rescale_simd(float* values, const float* bias, const float* scale, uint32_t count) {
  transform(values, bias, count, values, [](Floats value, Floats term) HWY_ATTR { return hn::Add(value, term); });
  transform(values, scale, count, values, [](Floats value, Floats factor) HWY_ATTR { return hn::Mul(value, factor); });
}

void add_products_simd(const float* values, const float* factors, uint32_t count, float* total) {
  for (size_t i = 0; i < count; i += kLanes) {
    const auto load = [&](const float* from) HWY_ATTR { return hn::LoadN(kF32, from + i, count - i); };
    hn::StoreN(hn::MulAdd(load(values), load(factors), load(total)), kF32, total + i, count - i);
  }
}

float exponential_simd(float value) {
  const hn::CappedTag<float, 1> one;
  return hn::GetLane(hn::Exp(one, hn::Set(one, value)));
}

float sum_of_products_simd(const float* a, const float* b, uint32_t count) { return dot_product(a, b, count); }

void clamp_simd(float* values, uint32_t count, float least, float most) {
  transform(values, values, count, values, [&](Floats value, Floats) HWY_ATTR {
    return hn::IfThenElse(hn::IsNaN(value), value, hn::Clamp(value, hn::Set(kF32, least), hn::Set(kF32, most)));
  });
}

void multiply_by_simd(float factor, float* values, uint32_t count) {
  transform(values, values, count, values,
            [&](Floats value, Floats) HWY_ATTR { return hn::Mul(value, hn::Set(kF32, factor)); });
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(gate_by_sigmoid_simd);
HWY_EXPORT(clamped_swiglu_simd);
HWY_EXPORT(clamped_swiglu_of_pairs_simd);
HWY_EXPORT(rescale_simd);
HWY_EXPORT(add_products_simd);
HWY_EXPORT(exponential_simd);
HWY_EXPORT(sum_of_products_simd);
HWY_EXPORT(clamp_simd);
HWY_EXPORT(multiply_by_simd);

void gate_by_sigmoid(const float* values, const float* gates, uint32_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(gate_by_sigmoid_simd)(values, gates, count, out);
}

void clamped_swiglu(float* gate, const float* up, uint32_t count, Clamp clamp) {
  HWY_DYNAMIC_DISPATCH(clamped_swiglu_simd)(gate, up, count, clamp);
}

void clamped_swiglu_of_pairs(const float* pairs, uint32_t count, Clamp clamp, float* out) {
  HWY_DYNAMIC_DISPATCH(clamped_swiglu_of_pairs_simd)(pairs, count, clamp, out);
}

// Only routers use it, on a few hundred values.
void gelu(float* values, uint32_t count) {
  for (uint32_t i = 0; i < count; ++i)
    values[i] *= (1 + static_cast<float>(portable::erf(values[i] / std::numbers::sqrt2_v<float>))) / 2;
}

void rescale(float* values, const float* bias, const float* scale, uint32_t count) {
  HWY_DYNAMIC_DISPATCH(rescale_simd)(values, bias, scale, count);
}

void add_products(const float* values, const float* factors, uint32_t count, float* total) {
  HWY_DYNAMIC_DISPATCH(add_products_simd)(values, factors, count, total);
}

float exponential(float value) {
  if (std::isnan(value)) return value;
  if (value < -87 || value > 88) return value < 0 ? 0 : INFINITY;
  return HWY_DYNAMIC_DISPATCH(exponential_simd)(value);
}

float sum_of_squares(const float* values, uint32_t count) { return sum_of_products(values, values, count); }

float sum_of_products(const float* a, const float* b, uint32_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_of_products_simd)(a, b, count);
}

void clamp(float* values, uint32_t count, float least, float most) {
  HWY_DYNAMIC_DISPATCH(clamp_simd)(values, count, least, most);
}

void multiply_by(float factor, float* values, uint32_t count) {
  HWY_DYNAMIC_DISPATCH(multiply_by_simd)(factor, values, count);
}

}  // namespace plimsoll
#endif
