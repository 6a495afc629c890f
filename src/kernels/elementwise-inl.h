// What the kernels on rows of floats share.
#if defined(PLIMSOLL_KERNELS_ELEMENTWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_ELEMENTWISE_INL_H
#undef PLIMSOLL_KERNELS_ELEMENTWISE_INL_H
#else
#define PLIMSOLL_KERNELS_ELEMENTWISE_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

// out[i] = combine(a[i], b[i])
template <class Combine>
HWY_INLINE void transform(const float* a, const float* b, size_t count, float* out, Combine combine) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(combine(hn::LoadU(kF32, a + i), hn::LoadU(kF32, b + i)), kF32, out + i);
  if (i == count) return;
  hn::StoreN(combine(hn::LoadN(kF32, a + i, count - i), hn::LoadN(kF32, b + i, count - i)), kF32, out + i, count - i);
}

// out[i] = combine(pairs[2 * i], pairs[2 * i + 1])
template <class Combine>
HWY_INLINE void transform_pairs(const float* pairs, size_t count, float* out, Combine combine) {
  for (size_t i = 0; i < count; i += kLanes) {
    const size_t left = 2 * (count - i);
    const Floats low = hn::LoadN(kF32, pairs + 2 * i, left);
    const Floats high = left > kLanes ? hn::LoadN(kF32, pairs + 2 * i + kLanes, left - kLanes) : hn::Zero(kF32);
    hn::StoreN(combine(hn::ConcatEven(kF32, high, low), hn::ConcatOdd(kF32, high, low)), kF32, out + i, count - i);
  }
}

HWY_INLINE float dot_product(const float* a, const float* b, size_t count) {
  OrderedSum<float> sum;
  size_t i = 0;
  for (; i + sum.kWidth <= count; i += sum.kWidth) {
    PLIMSOLL_UNROLL
    for (size_t at = 0; at < sum.kWidth; at += kLanes) {
      sum.at(at) = hn::MulAdd(hn::LoadU(kF32, a + i + at), hn::LoadU(kF32, b + i + at), sum.at(at));
    }
  }
  PLIMSOLL_UNROLL
  for (size_t at = 0; at < sum.kWidth; at += kLanes) {
    if (i + at >= count) break;
    const size_t left = count - i - at;
    sum.at(at) = hn::MulAdd(hn::LoadN(kF32, a + i + at, left), hn::LoadN(kF32, b + i + at, left), sum.at(at));
  }
  return sum.total();
}

HWY_INLINE Floats times_sigmoid(Floats value, Floats gate) {
  const Floats exponent = hn::Min(hn::Neg(gate), hn::Set(kF32, 80));  // keeps Exp finite
  return hn::Div(value, hn::Add(hn::Set(kF32, 1), hn::Exp(kF32, exponent)));
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
