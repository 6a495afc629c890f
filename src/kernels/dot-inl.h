// Exact integer sums of unsigned weight codes times signed activation codes, in the cheapest form that each
// instruction set has for codes of a given size. A step is four columns: one 32-bit word of each.
#if defined(PLIMSOLL_KERNELS_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_DOT_INL_H
#undef PLIMSOLL_KERNELS_DOT_INL_H
#else
#define PLIMSOLL_KERNELS_DOT_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

inline constexpr bool kHasVnni = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;

HWY_INLINE Words broadcast_word(const void* address) {
  int32_t word = 0;
  std::memcpy(&word, address, sizeof(word));
  return hn::Set(kI32, word);
}

// Two 16-bit numbers in each lane.
HWY_INLINE Words pair_of(Words low, Words high) {
  return hn::OrAnd(hn::ShiftLeft<16>(high), low, hn::Set(kI32, 0xFFFF));
}

// total + a.low * b.low + a.high * b.high
HWY_INLINE Words add_pair_products(Words total, Words a, Words b) {
  if constexpr (kHasVnni) {  // one instruction; our totals never come near saturating
    return hn::SatWidenMulPairwiseAccumulate(kI32, hn::BitCast(kI16, a), hn::BitCast(kI16, b), total);
  }
  return hn::Add(total, hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a), hn::BitCast(kI16, b)));
}

// Or GCC puts off a run's additions until its end, and passes every product through the stack.
HWY_INLINE Words computed_here(Words sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm volatile("" : "+v"(sum.raw));
#endif
  return sum;
}

// Products gather in a partial sum for kRunSteps steps, which is then scaled and added to a 32-bit total.
template <size_t kLargestCode, size_t kStepsPerScale>
struct Dot {
  static constexpr size_t kProductsIn16Bits = 32767 / (kLargestCode * 127);
  // Without VNNI, x86 multiplies bytes into pairs of 16-bit sums.
  static constexpr bool kPairedPartial = HWY_ARCH_X86 && !kHasVnni && kProductsIn16Bits >= 2;
  // With it, a partial sum that fits 16 bits is scaled and added in one instruction, not three.
  static constexpr bool kShortPartial = kHasVnni && kProductsIn16Bits >= 16;
  static constexpr size_t kRunSteps = std::min(kStepsPerScale, kPairedPartial  ? std::bit_floor(kProductsIn16Bits / 2)
                                                               : kShortPartial ? std::bit_floor(kProductsIn16Bits / 4)
                                                                               : kStepsPerScale);

  static HWY_INLINE Words add_step(Words partial, Words weights, Words inputs) {
    const auto signed_inputs = hn::BitCast(kI8, inputs);
    if constexpr (kPairedPartial) {
      const auto pairs = hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, weights), signed_inputs);
      const Words sum = hn::BitCast(kI32, hn::Add(hn::BitCast(kI16, partial), pairs));
      return kRunSteps > 2 ? computed_here(sum) : sum;
    } else if constexpr (!HWY_ARCH_X86 && kLargestCode < 128) {  // Arm's common dot product is signed by signed
      return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, weights), signed_inputs, partial);
    } else {
      return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, weights), signed_inputs, partial);
    }
  }

  // A scale in the form that add_scaled() takes.
  static HWY_INLINE Words operand(Words scale) {
    if constexpr (kPairedPartial) return pair_of(scale, scale);
    if constexpr (kShortPartial) return hn::And(scale, hn::Set(kI32, 0xFFFF));
    return scale;
  }

  static HWY_INLINE Words add_scaled(Words total, Words partial, Words scale_operand) {
    if constexpr (kPairedPartial || kShortPartial) return add_pair_products(total, partial, scale_operand);
    return hn::MulAdd(partial, scale_operand, total);
  }
};

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
