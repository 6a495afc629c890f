#include "kernels/tanh.h"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tanh.cc"
#include <hwy/foreach_target.h>

#include "kernels/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

// (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel where z is negative.
void geglu_simd(float* gate, const float* up, uint32_t count) {
  constexpr auto kLinear = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr float kCubic = kLinear * 0.044715F;
  transform(gate, up, count, gate, [](Floats g, Floats u) HWY_ATTR {
    const Floats slope = hn::MulAdd(hn::Mul(g, g), hn::Set(kF32, kCubic), hn::Set(kF32, kLinear));
    return hn::Mul(times_sigmoid(g, hn::Mul(g, slope)), u);
  });
}

// Tanh would turn a NaN into a number, and so hide damaged weights from the sampler.
HWY_INLINE Floats capped(Floats value, float cap) {
  const Floats limit = hn::Set(kF32, cap);
  return hn::IfThenElse(hn::IsNaN(value), value, hn::Mul(hn::Tanh(kF32, hn::Div(value, limit)), limit));
}

HWY_INLINE Floats capped_product(Floats gate, Floats up, SoftCaps caps) {
  return hn::Mul(times_sigmoid(capped(gate, caps.gate), gate), capped(up, caps.up));
}

void soft_cap_simd(float* values, uint32_t count, float cap) {
  transform(values, values, count, values, [&](Floats value, Floats) HWY_ATTR { return capped(value, cap); });
}

void capped_swiglu_simd(float* gate, const float* up, uint32_t count, SoftCaps caps) {
  transform(gate, up, count, gate, [&](Floats g, Floats u) HWY_ATTR { return capped_product(g, u, caps); });
}

void capped_swiglu_of_pairs_simd(const float* pairs, uint32_t count, SoftCaps caps, float* out) {
  transform_pairs(pairs, count, out, [&](Floats g, Floats u) HWY_ATTR { return capped_product(g, u, caps); });
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(geglu_simd);
HWY_EXPORT(soft_cap_simd);
HWY_EXPORT(capped_swiglu_simd);
HWY_EXPORT(capped_swiglu_of_pairs_simd);

void geglu(float* gate, const float* up, uint32_t count) { HWY_DYNAMIC_DISPATCH(geglu_simd)(gate, up, count); }

void soft_cap(float* values, uint32_t count, float cap) { HWY_DYNAMIC_DISPATCH(soft_cap_simd)(values, count, cap); }

void capped_swiglu(float* gate, const float* up, uint32_t count, SoftCaps caps) {
  HWY_DYNAMIC_DISPATCH(capped_swiglu_simd)(gate, up, count, caps);
}

void capped_swiglu_of_pairs(const float* pairs, uint32_t count, SoftCaps caps, float* out) {
  HWY_DYNAMIC_DISPATCH(capped_swiglu_of_pairs_simd)(pairs, count, caps, out);
}

}  // namespace plimsoll
#endif
