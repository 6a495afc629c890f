#include "kernels/exponential_sum.h"

#include <limits>
#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/exponential_sum.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

constexpr hn::ScalableTag<double> kF64;
using Doubles = hn::Vec<hn::ScalableTag<double>>;

// Gives `use` each vector of values, from `least` to the largest float. The last is filled up with `least`.
template <class Tag, class Use>
HWY_INLINE void for_each_vector(Tag d, std::span<const float> values, float least, Use use) {
  const auto low = hn::Set(d, least);
  const auto high = hn::Set(d, std::numeric_limits<float>::max());
  const auto bounded = [&](auto vector)
                           HWY_ATTR { return hn::Min(hn::IfThenElse(hn::Gt(vector, low), vector, low), high); };
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) use(bounded(hn::LoadU(d, values.data() + i)));
  if (i < values.size()) use(bounded(hn::LoadNOr(low, d, values.data() + i, values.size() - i)));
}

// For x from -100 to 0: a power of two, times the Taylor series for the rest.
HWY_INLINE Doubles exponential(Doubles x) {
  constexpr int kTerms = 11;
  const Doubles rounder = hn::Set(kF64, 0x1.8p52 + 1023);  // leaves the biased exponent in the lowest bits
  const Doubles rounded = hn::MulAdd(x, hn::Set(kF64, std::numbers::log2e), rounder);
  const Doubles rest = hn::NegMulAdd(hn::Sub(rounded, rounder), hn::Set(kF64, std::numbers::ln2), x);
  double factorial = 39'916'800;
  Doubles series = hn::Set(kF64, 1 / factorial);
  PLIMSOLL_UNROLL
  for (int term = kTerms; term > 0; --term) {
    factorial /= term;
    series = hn::MulAdd(series, rest, hn::Set(kF64, 1 / factorial));
  }
  const hn::RebindToUnsigned<decltype(kF64)> bits;
  return hn::Mul(series, hn::BitCast(kF64, hn::ShiftLeft<52>(hn::BitCast(bits, rounded))));
}

ExponentialSum sum_exponentials_simd(std::span<const float> values) {
  constexpr float kImpossible = -std::numeric_limits<float>::infinity();
  Floats highs = hn::Set(kF32, kImpossible);
  for_each_vector(kF32, values, kImpossible, [&](Floats vector) HWY_ATTR { highs = hn::Max(highs, vector); });
  const float largest = hn::ReduceMax(kF32, highs);
  OrderedSum<double> sum;
  size_t index = 0;
  for_each_vector(hn::Rebind<float, decltype(kF64)>(), values, kImpossible, [&](auto vector) HWY_ATTR {
    const Doubles below = hn::Sub(hn::PromoteTo(kF64, vector), hn::Set(kF64, largest));
    Doubles& lanes = sum.at(std::exchange(index, index + hn::Lanes(kF64)));
    lanes = hn::Add(lanes, exponential(hn::Max(below, hn::Set(kF64, -100))));
  });
  return {largest, sum.total()};
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(sum_exponentials_simd);

ExponentialSum sum_exponentials(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(sum_exponentials_simd)(values);
}

}  // namespace plimsoll
#endif
