// Weights in blocks of 32: value = scale * (code - zero), or scale * code + minimum.
#if defined(PLIMSOLL_KERNELS_BLOCK32_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_BLOCK32_INL_H
#undef PLIMSOLL_KERNELS_BLOCK32_INL_H
#else
#define PLIMSOLL_KERNELS_BLOCK32_INL_H
#endif

#include "kernels/dot-inl.h"
#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

// A kZero of 0 means that the blocks have minimums. Blocks of 16 columns are for NVFP4 and Colibri's smallest groups.
template <size_t kLargestCode, int kZero, size_t kBlockColumns = 32>
struct Block32Scheme {
  static constexpr size_t kColumns = InputBlock::kValues;
  static constexpr size_t kMostTokens = kManyRegisters ? 8 : 4;
  static constexpr size_t kSteps = kBlockColumns / 4;
  using Sum = Dot<kLargestCode, kSteps>;

  struct Block {
    PLIMSOLL_UNINITIALISED(Block);
    Words codes[kSteps];
    Floats scale;
    Floats minimum;
  };
  struct Panel {
    PLIMSOLL_UNINITIALISED(Panel);
    Block blocks[kColumns / kBlockColumns];
  };

  template <size_t kTokens>
  static HWY_NOINLINE void multiply(const Panel* panels, size_t first_column, size_t columns,
                                    const std::byte* const* inputs, TileSums* sums) {
    const InputBlock* input[kTokens];
    PLIMSOLL_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      input[t] = reinterpret_cast<const InputBlock*>(inputs[t]) + first_column / kColumns;
    }
    for (size_t b = 0; b * kBlockColumns < columns; ++b) {
      Words totals[kTokens][kPanels];
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        totals[t][0] = totals[t][1] = kOffset == 0 ? hn::Zero(kI32) : input_sum_times(kOffset, *input[t], b);
      }
      if constexpr (kMovesSigns) {
        add_signed_products(panels, b, input, totals);
      } else {
        add_products(panels, b, input, totals);
      }
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        const Floats input_scale = hn::Set(kF32, input[t]->scales[b * kBlockColumns / 32]);
        PLIMSOLL_UNROLL
        for (size_t p = 0; p < kPanels; ++p) {
          const Block& block = panels[p].blocks[b];
          Floats product = hn::Mul(hn::ConvertTo(kF32, totals[t][p]), block.scale);
          if constexpr (kZero == 0) {
            product = hn::MulAdd(hn::ConvertTo(kF32, input_sum_times(1, *input[t], b)), block.minimum, product);
          }
          sums[t].panel[p] = hn::MulAdd(product, input_scale, sums[t].panel[p]);
        }
      }
    }
  }

 private:
  // AVX2's pairs of byte products overflow with codes up to 255, but not with their magnitudes about 128.
  // Arm's dot product is signed.
  static constexpr bool kMovesSigns = ((HWY_TARGET == HWY_AVX2 && !kHasVnni) || !HWY_ARCH_X86) && kLargestCode > 128;
  static constexpr int16_t kOffset = (kMovesSigns ? 128 : 0) - kZero;

  template <size_t kTokens>
  static HWY_INLINE void add_signed_products(const Panel* panels, size_t b, const InputBlock* (&input)[kTokens],
                                             Words (&totals)[kTokens][kPanels]) {
    _Pragma("GCC unroll 1")  // or the totals would not stay in registers
        for (size_t step = 0; step < kSteps; ++step) {
      PLIMSOLL_UNROLL
      for (size_t p = 0; p < kPanels; ++p) {
        const auto weights = hn::Xor(hn::BitCast(kI8, panels[p].blocks[b].codes[step]), hn::SignBit(kI8));
        const auto magnitudes = hn::BitCast(kU8, hn::Abs(weights));
        PLIMSOLL_UNROLL
        for (size_t t = 0; t < kTokens; ++t) {
          const auto codes = hn::BitCast(kI8, broadcast_word(input[t]->codes + kBlockColumns * b + 4 * step));
          if constexpr (HWY_ARCH_X86) {
            const auto pairs =
                hn::SatWidenMulPairwiseAdd(kI16, magnitudes, hn::IfNegativeThenNegOrUndefIfZero(weights, codes));
            totals[t][p] = add_pair_products(totals[t][p], hn::BitCast(kI32, pairs), hn::Set(kI32, 0x10001));
          } else {
            totals[t][p] = add_signed_quads(totals[t][p], hn::BitCast(kI32, weights), hn::BitCast(kI32, codes));
          }
        }
      }
    }
  }

  static HWY_INLINE Words input_sum_times(int16_t factor, const InputBlock& input, size_t b) {
    if constexpr (kBlockColumns == 16) return hn::Set(kI32, factor * input.sums[b]);
    return hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, broadcast_word(input.sums + 2 * b)), hn::Set(kI16, factor));
  }

  template <size_t kTokens>
  static HWY_INLINE void add_products(const Panel* panels, size_t b, const InputBlock* (&input)[kTokens],
                                      Words (&totals)[kTokens][kPanels]) {
    Words paired[kTokens][kPanels];
    auto& partial = Sum::kPairedPartial ? paired : totals;
    PLIMSOLL_UNROLL
    for (size_t step = 0; step < kSteps; ++step) {
      const Words first = panels[0].blocks[b].codes[step], second = panels[1].blocks[b].codes[step];
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        if (step % Sum::kRunSteps == 0) paired[t][0] = paired[t][1] = hn::Zero(kI32);
        const Words codes = broadcast_word(input[t]->codes + kBlockColumns * b + 4 * step);
        partial[t][0] = Sum::add_step(partial[t][0], first, codes);
        partial[t][1] = Sum::add_step(partial[t][1], second, codes);
        if (Sum::kPairedPartial && (step + 1) % Sum::kRunSteps == 0) {
          totals[t][0] = Sum::add_scaled(totals[t][0], paired[t][0], Sum::operand(hn::Set(kI32, 1)));
          totals[t][1] = Sum::add_scaled(totals[t][1], paired[t][1], Sum::operand(hn::Set(kI32, 1)));
        }
      }
    }
  }
};

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
