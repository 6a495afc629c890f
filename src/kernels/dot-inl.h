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

#if defined(PLIMSOLL_ADDS_DOT) && HWY_ARCH_X86
inline constexpr bool kHasVnni = true;

#if HWY_TARGET == HWY_AVX2
#define PLIMSOLL_VNNI(instruction, sum, a, b) asm("%{vex%} " instruction " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#else
#define PLIMSOLL_VNNI(instruction, sum, a, b) asm(instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#endif

HWY_INLINE Words add_unsigned_quads(Words sum, Words a, Words b) {
  PLIMSOLL_VNNI("vpdpbusd", sum.raw, a.raw, b.raw);
  return sum;
}

HWY_INLINE Words add_pair_products(Words total, Words a, Words b) {
  PLIMSOLL_VNNI("vpdpwssd", total.raw, a.raw, b.raw);
  return total;
}
#else
inline constexpr bool kHasVnni = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;

// sum + the products of four unsigned bytes of `a` and four signed ones of `b`
HWY_INLINE Words add_unsigned_quads(Words sum, Words a, Words b) {
  return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, a), hn::BitCast(kI8, b), sum);
}

// total + a.low * b.low + a.high * b.high
HWY_INLINE Words add_pair_products(Words total, Words a, Words b) {
  if constexpr (kHasVnni) {  // one instruction; our totals never come near saturating
    return hn::SatWidenMulPairwiseAccumulate(kI32, hn::BitCast(kI16, a), hn::BitCast(kI16, b), total);
  }
  return hn::Add(total, hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a), hn::BitCast(kI16, b)));
}
#endif

HWY_INLINE Words add_signed_quads(Words sum, Words a, Words b) {
#if defined(PLIMSOLL_ADDS_DOT) && HWY_ARCH_ARM_A64
  asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  return sum;
#else
  return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, a), hn::BitCast(kI8, b), sum);
#endif
}

HWY_INLINE Words broadcast_word(const void* address) {
  int32_t word = 0;
  std::memcpy(&word, address, sizeof(word));
  return hn::Set(kI32, word);
}

// Two 16-bit numbers in each lane.
HWY_INLINE Words pair_of(Words low, Words high) {
  return hn::OrAnd(hn::ShiftLeft<16>(high), low, hn::Set(kI32, 0xFFFF));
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
    if constexpr (kPairedPartial) {
      const auto pairs = hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, weights), hn::BitCast(kI8, inputs));
      const Words sum = hn::BitCast(kI32, hn::Add(hn::BitCast(kI16, partial), pairs));
      return kRunSteps > 2 ? computed_here(sum) : sum;
    } else if constexpr (HWY_ARCH_X86) {
      return add_unsigned_quads(partial, weights, inputs);
    } else if constexpr (kLargestCode < 128) {  // Arm's common dot product is signed by signed
      return add_signed_quads(partial, weights, inputs);
    } else {
      const Words low = hn::And(weights, hn::Set(kI32, 0x7F7F7F7F));
      const Words minus_high = add_signed_quads(hn::Zero(kI32), hn::Xor(weights, low), inputs);
      return hn::Sub(add_signed_quads(partial, low, inputs), minus_high);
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
